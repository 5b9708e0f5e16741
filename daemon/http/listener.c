/* Starting and stopping the HTTP server. */
#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include "daemon/http/access.h"
#include "daemon/http/stages.h"

/* Each connection's buffer. It holds the headers, and a second copy of their cookies. */
#define CONNECTION_BYTES (40 * KIB)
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

	int r = access_load(server, err);
	if (r == 0 && !server->tokens.list.count && !is_loopback(address->ai_addr))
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
static void pause_accepting(struct evconnlistener *listener, UNUSED void *server)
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
		 server->tokens.list.count ? "with" : "without");
}

static int start_listening(struct http_server *server, const struct addrinfo *address,
			   struct symd_error *err)
{
	struct evconnlistener *listener = evconnlistener_new_bind(
		server->loop->base, http_client_accept, server,
		LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, SOMAXCONN,
		address->ai_addr, (int)address->ai_addrlen);
	/* Not EADDRINUSE, which says that another daemon has the Unix socket. */
	if (!listener)
		return fail(err, EADDRNOTAVAIL, "cannot listen on %s: %s",
			    server->globals->config->http, strerrordesc_np(errno));

	server->listener = listener;
	evconnlistener_set_error_cb(listener, pause_accepting);
	/* Accepted sockets inherit it. */
	int fd = evconnlistener_get_fd(listener);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	announce(server, fd);
	return 0;
}

/* libmicrohttpd does a little for each ready connection, and says whether more is left. */
static void run_mhd(UNUSED int fd, UNUSED short what, void *context)
{
	struct http_server *server = context;
	MHD_UNSIGNED_LONG_LONG delay_ms;
	MHD_run(server->mhd);
	if (MHD_get_timeout(server->mhd, &delay_ms) == MHD_YES)
		timer_start(server->mhd_again, delay_ms);
}

/* Its own listener would spin when descriptors run out, so it is handed each connection. */
static int start_mhd(struct http_server *server, struct symd_error *err)
{
	server->mhd = MHD_start_daemon(
		MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
		/* clang-format off */
		stages_advance, server,
		MHD_OPTION_URI_LOG_CALLBACK, stages_begin, server,
		MHD_OPTION_NOTIFY_COMPLETED, stages_end, server,
		MHD_OPTION_NOTIFY_CONNECTION, http_client_notify, server,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
		MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
		/* clang-format on */
		MHD_OPTION_END);
	if (!server->mhd)
		return fail_errno(err, "cannot start the HTTP server");

	int fd = MHD_get_daemon_info(server->mhd, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	struct event_base *base = server->loop->base;
	server->mhd_ready = event_new(base, fd, EV_READ | EV_PERSIST, run_mhd, server);
	server->mhd_again = evtimer_new(base, run_mhd, server);
	if (!server->mhd_ready || !server->mhd_again || event_add(server->mhd_ready, NULL) < 0)
		return fail_memory(err, "starting");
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
		r = start_mhd(server, err);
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
		if (client->stage == STAGE_IDLE)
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
	run_mhd(-1, 0, server);
}

void http_server_free(struct http_server *server)
{
	if (!server)
		return;
	if (server->listener)
		evconnlistener_free(server->listener);
	event_clear(&server->mhd_ready);
	event_clear(&server->mhd_again);
	MHD_stop_daemon(server->mhd);
	tokens_clear(&server->tokens);
	free(server);
}
