/* Starting and stopping the HTTP server. */
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "daemon/http/client.h"

#define MAX_HEADER_BYTES (16 * KIB)
#define BACKOFF_US 100000

/* A name would need a resolver, and could stand for several addresses. */
static int parse_address(const char *text, struct addrinfo **ret, struct symd_error *err)
{
	const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : "";
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool bracketed = length >= 2 && text[0] == '[' && text[length - 1] == ']';
	AUTO_FREE char *host = strndup(text + bracketed, length - 2 * (size_t)bracketed);
	if (!host)
		return fail_memory(err, "starting");

	const char *numeric = strcmp(host, "localhost") == 0 ? "127.0.0.1" : host;
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
				 .ai_socktype = SOCK_STREAM};
	if (!*port || strtoul(port, NULL, 10) > UINT16_MAX ||
	    getaddrinfo(numeric, port, &hints, ret) != 0)
		return fail(err, EINVAL,
			    "http takes an address and a port, such as 127.0.0.1:7411 or "
			    "[::]:7411, not \"%s\"",
			    text);
	return 0;
}

DEFINE_OWNED(addrinfo, freeaddrinfo);

static bool is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
	       IN_LOOPBACKNET;
}

static int load_tokens(struct http_server *server, const struct addrinfo *address,
		       struct symd_error *err)
{
	const struct config *config = server->globals->config;
	if (config->http_no_token && config->http_token_file)
		return fail(err, EINVAL, "http-no-token and http-token-file exclude each other");
	if (config->http_no_token)
		return 0;

	int r = tokens_load(&server->tokens, config->http_token_file, err);
	if (r == 0 && !server->tokens.words.count && !is_loopback(address->ai_addr))
		return fail(err, EINVAL,
			    "%s is not a loopback address, so it needs a token: give "
			    "--http-token-file or $SYMD_TOKEN, or else --http-no-token",
			    config->http);
	return r;
}

static void resume_accepting(UNUSED int fd, UNUSED short what, void *listener)
{
	evconnlistener_enable(listener);
}

/* Out of descriptors, the socket stays readable, so without a pause the loop would spin. */
static void pause_accepting(struct evconnlistener *listener, UNUSED void *evhttp)
{
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume_accepting,
			    listener, &(struct timeval){.tv_usec = BACKOFF_US}) == 0)
		evconnlistener_disable(listener);
}

static void announce(struct http_server *server, int fd)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
		getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	bool is_v6 = address.ss_family == AF_INET6;
	log_line(&server->globals->logger, LOG_INFO, "serving http://%s%s%s:%s %s a token",
		 is_v6 ? "[" : "", host, is_v6 ? "]" : "", port,
		 server->tokens.words.count ? "with" : "without");
}

static int start_listening(struct http_server *server, const struct addrinfo *address,
			   struct symd_error *err)
{
	struct evconnlistener *listener = evconnlistener_new_bind(
		server->loop->base, NULL, NULL,
		LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, SOMAXCONN,
		address->ai_addr, (int)address->ai_addrlen);
	/* Not EADDRINUSE, which says that another daemon has the Unix socket. */
	if (!listener)
		return fail(err, EADDRNOTAVAIL, "cannot listen on %s: %s",
			    server->globals->config->http, strerrordesc_np(errno));
	if (!evhttp_bind_listener(server->evhttp, listener)) {
		evconnlistener_free(listener);
		return fail_memory(err, "starting");
	}

	server->listener = listener;
	evconnlistener_set_error_cb(listener, pause_accepting);
	/* Accepted sockets inherit it. */
	int fd = evconnlistener_get_fd(listener);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	announce(server, fd);
	return 0;
}

static int start_evhttp(struct http_server *server, struct symd_error *err)
{
	struct evhttp *evhttp = evhttp_new(server->loop->base);
	server->evhttp = evhttp;
	if (!evhttp)
		return fail_memory(err, "starting");
	evhttp_set_max_headers_size(evhttp, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(evhttp, (ev_ssize_t)server->globals->config->http_body);
	/* The routes refuse a wrong method themselves, and say which is right. */
	evhttp_set_allowed_methods(evhttp, UINT16_MAX & ~EVHTTP_REQ_CONNECT);
	evhttp_set_bevcb(evhttp, http_client_accept, server);
	evhttp_set_gencb(evhttp, exchange_begin, server);
	return 0;
}

int http_server_open(struct dispatcher *dispatcher, struct http_server **ret,
		     struct symd_error *err)
{
	if (!dispatcher->globals->config->http)
		return 0;
	OWNED(http_server) server = calloc(1, sizeof(*server));
	if (!server)
		return fail_memory(err, "starting");
	server->dispatcher = dispatcher;
	server->globals = dispatcher->globals;
	server->loop = dispatcher->loop;

	OWNED(addrinfo) address = NULL;
	int r = parse_address(dispatcher->globals->config->http, &address, err);
	if (r == 0)
		r = load_tokens(server, address, err);
	if (r == 0)
		r = start_evhttp(server, err);
	if (r == 0)
		r = start_listening(server, address, err);
	if (r == 0)
		*ret = MOVE(server);
	return r;
}

void http_server_drain(struct http_server *server)
{
	if (!server)
		return;
	struct http_client *client;
	LIST_FOREACH(client, &server->clients, link)
		if (http_client_is_idle(client))
			http_client_drop(client, 0);
}

void http_server_drop(struct http_server *server)
{
	if (!server)
		return;
	evconnlistener_disable(server->listener);
	struct http_client *client;
	LIST_FOREACH(client, &server->clients, link)
		http_client_drop(client, 0);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	if (server->evhttp)
		evhttp_free(server->evhttp);
	tokens_clear(&server->tokens);
	free(server);
}
