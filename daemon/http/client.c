#include "daemon/http/client.h"

#include <event2/buffer.h>
#include <search.h>
#include <sys/socket.h>

/* So many connections past the limit are still heard, to be told 503 or to check health. */
#define MAX_SURPLUS 64
/* A request this small is heard even when memory is short, for the same reasons. */
#define SMALL_REQUEST_BYTES (32 * KIB)

static int compare_clients(const void *a, const void *b)
{
	uintptr_t x = *(const uintptr_t *)a, y = *(const uintptr_t *)b;
	return (x > y) - (x < y);
}

struct http_client *http_client_of(struct http_server *server, struct evhttp_request *incoming)
{
	struct evhttp_connection *key = evhttp_request_get_connection(incoming);
	struct http_client **found = tfind(&key, &server->client_tree, compare_clients);
	return found ? *found : NULL;
}

bool http_client_is_idle(const struct http_client *client)
{
	return !client->received && !client->exchange.started_us;
}

void http_client_drop(struct http_client *client, int status)
{
	if (!client->is_dropped)
		client->final_status = status;
	client->is_dropped = true;
	event_active(client->timer, EV_TIMEOUT, 0);
}

void http_client_start_clock(struct http_client *client)
{
	uint64_t timeout_ms = client->server->globals->config->http_timeout_ms;
	if (!client->is_dropped && timer_start(client->timer, timeout_ms) < 0)
		http_client_drop(client, 0);
}

void http_client_stop_clock(struct http_client *client)
{
	if (!client->is_dropped)
		event_del(client->timer);
}

static void client_free(struct http_client *client)
{
	LIST_REMOVE(client, link);
	user_disconnect(client->user);
	event_free(client->timer);
	evbuffer_free(client->body);
	free(client);
}

void http_client_end_exchange(struct http_client *client)
{
	struct http_exchange *x = &client->exchange;
	if (x->request) {
		if (x->is_started)
			request_abandon(x->request);
		else
			request_free(x->request);
		client->server->request_count--;
	}
	*x = (struct http_exchange){0};
	evbuffer_drain(client->body, SIZE_MAX);
	user_set_queued(client->user, &client->charged, 0);
	if (!client->stream)
		client_free(client);
}

/* evhttp lets a chunk's size line grow without end, so the bytes are counted here too. */
static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *context)
{
	struct http_client *client = context;
	if (!change->n_added)
		return;
	/* evhttp reads on while it sends a reply, to learn of a close, and keeps all that comes. */
	if (client->exchange.started_us) {
		if (evbuffer_get_length(input) > SMALL_REQUEST_BYTES)
			bufferevent_disable(client->stream, EV_READ);
		return;
	}
	if (!client->received)
		http_client_start_clock(client);
	client->received = MAX(client->received + change->n_added, evbuffer_get_length(input));
	user_set_queued(client->user, &client->charged, client->received);

	uint64_t most = 2 * client->server->globals->config->http_body + SMALL_REQUEST_BYTES;
	if (client->received > most)
		http_client_drop(client, HTTP_ENTITYTOOLARGE);
	else if (client->received > SMALL_REQUEST_BYTES &&
		 user_exceeds(client->user, RESOURCE_QUEUED_BYTES))
		http_client_drop(client, HTTP_SERVUNAVAIL);
}

static void on_close(UNUSED struct evhttp_connection *connection, void *context)
{
	struct http_client *client = context;
	struct http_exchange *x = &client->exchange;
	/* evhttp frees an unanswered request only if that is still attached to the connection. */
	if (x->incoming && !evhttp_request_get_connection(x->incoming))
		evhttp_request_free(x->incoming);
	x->incoming = NULL;

	if (client->connection)
		tdelete(client, &client->server->client_tree, compare_clients);
	evbuffer_remove_cb(bufferevent_get_input(client->stream), on_input, client);
	bufferevent_decref(MOVE(client->stream));
	event_del(client->timer);
	if (!x->decoding)
		http_client_end_exchange(client);
}

/* evhttp can answer only a request that has arrived whole. */
static void send_final_status(struct http_client *client, int status)
{
	const char *phrase = status == 408 ? "Request Timeout" : "Content Too Large";
	bool is_busy = status == HTTP_SERVUNAVAIL;
	SCOPED(buffer) text = {0};
	buffer_printf(&text, "HTTP/1.1 %d %s\r\n%sConnection: close\r\nContent-Length: 0\r\n\r\n",
		      status, is_busy ? "Service Unavailable" : phrase,
		      is_busy ? "Retry-After: 1\r\n" : "");
	send(bufferevent_getfd(client->stream), text.data, text.size, MSG_NOSIGNAL | MSG_DONTWAIT);
	metrics_count(&client->server->metrics, SYMD__REQUEST__BODY__NOT_SET, status, 0);
}

static void hang_up(struct http_client *client)
{
	int status = client->final_status;
	if (!client->is_dropped && client->received)
		status = 408;
	if (status)
		send_final_status(client, status);
	if (!http_client_is_idle(client))
		counter_add(client->server->globals, COUNTER_CONNECTIONS_DROPPED, 1);
	evhttp_connection_free(client->connection);
}

/* libevent 2.1 has no callback for a new connection. It makes the connection the argument of the
 * stream's callbacks, and clears that if it has to give up. */
static void adopt_connection(struct http_client *client)
{
	void *connection;
	bufferevent_getcb(client->stream, NULL, NULL, NULL, &connection);
	if (!connection) {
		on_close(NULL, client);
		return;
	}

	client->connection = connection;
	evhttp_connection_set_closecb(connection, on_close, client);
	uint64_t limit = client->user->users->limits[RESOURCE_CONNECTIONS];
	if (client->is_dropped || client->user->used[RESOURCE_CONNECTIONS] > limit + MAX_SURPLUS ||
	    !tsearch(client, &client->server->client_tree, compare_clients) ||
	    !evbuffer_add_cb(bufferevent_get_input(client->stream), on_input, client))
		http_client_drop(client, HTTP_SERVUNAVAIL);
	http_client_start_clock(client);
}

static void on_timer(UNUSED int fd, UNUSED short what, void *context)
{
	struct http_client *client = context;
	if (client->stream && client->connection)
		hang_up(client);
	else if (client->stream)
		adopt_connection(client);
}

static struct http_client *client_new(struct http_server *server)
{
	struct user *user = user_get(server->dispatcher->modules->users, SHARED_OWNER);
	AUTO_FREE struct http_client *client = user ? calloc(1, sizeof(*client)) : NULL;
	if (!client)
		return NULL;
	client->timer = evtimer_new(server->loop->base, on_timer, client);
	client->body = client->timer ? evbuffer_new() : NULL;
	if (!client->body) {
		event_clear(&client->timer);
		return NULL;
	}

	client->server = server;
	client->user = user;
	client->peer.max_request_bytes = MIN(server->globals->config->http_body, MAX_REQUEST_BYTES);
	LIST_INSERT_HEAD(&server->clients, client, link);
	user_charge(user, RESOURCE_CONNECTIONS, 1);
	client->is_surplus = user_exceeds(user, RESOURCE_CONNECTIONS);
	counter_add(server->globals, COUNTER_CONNECTIONS, 1);
	return MOVE(client);
}

struct bufferevent *http_client_accept(struct event_base *base, void *server)
{
	struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
	struct http_client *client = stream ? client_new(server) : NULL;
	if (client) {
		/* By default a reply would go out 16 KiB to a turn of the loop. */
		bufferevent_set_max_single_write(stream, 4 * MIB);
		client->stream = stream;
		bufferevent_incref(stream);
		event_active(client->timer, EV_TIMEOUT, 0);
	}
	return stream;
}
