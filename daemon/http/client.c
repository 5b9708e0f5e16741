#include "daemon/http/client.h"

#include <sys/socket.h>

/* So many connections past the limit are still heard, to be told 503 or to check health. */
#define MAX_SURPLUS 64

struct http_client *http_client_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static int socket_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* libmicrohttpd can reply before a request's body or after it, but at no other time. */
static void send_last_status(struct http_server *server, int fd, unsigned status)
{
	SCOPED(buffer) text = {0};
	buffer_printf(&text, "HTTP/1.1 %u %s\r\n%sConnection: close\r\nContent-Length: 0\r\n\r\n",
		      status, MHD_get_reason_phrase_for(status),
		      status == MHD_HTTP_SERVICE_UNAVAILABLE ? "Retry-After: 1\r\n" : "");
	send(fd, text.data, text.size, MSG_NOSIGNAL | MSG_DONTWAIT);
	metrics_count(&server->metrics, METRICS_OTHER_ROUTE, status, 0);
}

void http_client_drop(struct http_client *client, unsigned status)
{
	if (client->is_dropped)
		return;
	client->is_dropped = true;
	if (status)
		send_last_status(client->server, socket_of(client->connection), status);
	shutdown(socket_of(client->connection), SHUT_RDWR);
	if (client->stage != STAGE_IDLE)
		counter_add(client->server->globals, COUNTER_CONNECTIONS_DROPPED, 1);
	if (!client->has_task)
		http_client_resume(client);
}

void http_client_suspend(struct http_client *client)
{
	MHD_suspend_connection(client->connection);
	client->is_suspended = true;
}

void http_client_resume(struct http_client *client)
{
	if (!client->is_suspended)
		return;
	MHD_resume_connection(client->connection);
	event_active(client->server->mhd_again, EV_TIMEOUT, 0);
	client->is_suspended = false;
}

void http_client_start_clock(struct http_client *client)
{
	if (timer_start(client->clock, client->server->globals->config->http_timeout_ms) < 0)
		http_client_drop(client, 0);
}

void http_client_stop_clock(struct http_client *client)
{
	event_del(client->clock);
}

static void on_timeout(UNUSED int fd, UNUSED short what, void *context)
{
	struct http_client *client = context;
	bool is_sending = client->stage == STAGE_HEADERS || client->stage == STAGE_BODY;
	http_client_drop(client, is_sending ? MHD_HTTP_REQUEST_TIMEOUT : 0);
}

static struct http_client *client_new(struct http_server *server, struct MHD_Connection *connection)
{
	struct user *user = user_get(server->dispatcher->modules->users, SHARED_OWNER);
	AUTO_FREE struct http_client *client = user ? calloc(1, sizeof(*client)) : NULL;
	struct event *clock = client ? evtimer_new(server->loop->base, on_timeout, client) : NULL;
	if (!clock)
		return NULL;

	user_charge(user, RESOURCE_CONNECTIONS, 1);
	counter_add(server->globals, COUNTER_CONNECTIONS, 1);
	*client = (struct http_client){
		.server = server,
		.connection = connection,
		.user = user,
		.clock = clock,
		.peer.max_request_bytes =
			MIN(server->globals->config->http_body, MAX_REQUEST_BYTES),
		.is_surplus = user_exceeds(user, RESOURCE_CONNECTIONS),
	};
	LIST_INSERT_HEAD(&server->clients, client, link);
	http_client_start_clock(client);
	return MOVE(client);
}

bool http_client_assign(struct http_client *client, struct user *tenant)
{
	if (client->user == tenant)
		return true;
	client->is_surplus =
		tenant->used[RESOURCE_CONNECTIONS] >= tenant->users->limits[RESOURCE_CONNECTIONS];
	if (client->is_surplus)
		return false;
	user_charge(client->user, RESOURCE_CONNECTIONS, -1);
	user_charge(tenant, RESOURCE_CONNECTIONS, 1);
	client->user = tenant;
	return true;
}

static void client_free(struct http_client *client)
{
	if (!client)
		return;
	LIST_REMOVE(client, link);
	user_disconnect(client->user);
	event_free(client->clock);
	free(client);
}

void http_client_notify(void *server, struct MHD_Connection *connection, void **client,
			enum MHD_ConnectionNotificationCode code)
{
	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		client_free(*client);
		return;
	}
	*client = client_new(server, connection);
	if (!*client)
		shutdown(socket_of(connection), SHUT_RDWR);
}

void http_client_accept(UNUSED struct evconnlistener *listener, int fd, struct sockaddr *address,
			int address_size, void *context)
{
	struct http_server *server = context;
	struct users *users = server->dispatcher->modules->users;
	const struct user *user = user_get(users, SHARED_OWNER);
	if (user &&
	    user->used[RESOURCE_CONNECTIONS] < users->limits[RESOURCE_CONNECTIONS] + MAX_SURPLUS) {
		MHD_add_connection(server->mhd, fd, address, (socklen_t)address_size);
		return;
	}
	send_last_status(server, fd, MHD_HTTP_SERVICE_UNAVAILABLE);
	close(fd);
}
