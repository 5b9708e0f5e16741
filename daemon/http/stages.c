#include "daemon/http/stages.h"

#include "daemon/http/reply.h"
#include "daemon/http/routes.h"

#define MAX_HEADER_BYTES (16 * KIB)
/* A request this small is heard even when memory is short, to be told 503 or to check health. */
#define SMALL_BODY_BYTES (32 * KIB)
/* A route that takes pieces gets about so much at a time. */
#define PIECE_BYTES (448 * KIB)

void *stages_begin(void *server, UNUSED const char *uri, struct MHD_Connection *connection)
{
	struct http_client *client = http_client_of(connection);
	struct exchange *x = client ? calloc(1, sizeof(*x)) : NULL;
	if (!x)
		return NULL;
	x->client = client;
	x->server = server;
	x->user = client->user;
	x->label = METRICS_OTHER_ROUTE;
	client->stage = STAGE_HEADERS;
	http_client_start_clock(client);
	return x;
}

void stages_end(UNUSED void *server, UNUSED struct MHD_Connection *connection, void **exchange,
		UNUSED enum MHD_RequestTerminationCode code)
{
	struct exchange *x = MOVE(*exchange);
	if (!x)
		return;
	struct http_client *client = x->client;
	if (x->route && x->route->end)
		x->route->end(x);
	reply_end(x);
	event_clear(&x->timer);
	exchange_charge(x, 0);
	buffer_clear(&x->body);
	arena_clear(&x->arena);
	free(x);

	client->stage = STAGE_IDLE;
	http_client_start_clock(client);
	if (client->server->loop->stopping)
		http_client_drop(client, 0);
}

static uint64_t declared_size(const struct exchange *x)
{
	const char *length = exchange_header(x, MHD_HTTP_HEADER_CONTENT_LENGTH);
	return length ? strtoull(length, NULL, 10) : 0;
}

static bool takes_pieces(const struct exchange *x)
{
	return x->route && x->route->take;
}

static int check_sizes(const struct exchange *x, struct symd_error *err)
{
	const union MHD_ConnectionInfo *info = MHD_get_connection_info(
		x->client->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE);
	if (info->header_size > MAX_HEADER_BYTES)
		return fail(err, EINVAL, "the headers are longer than 16 KiB");
	if (declared_size(x) > x->body_limit)
		return fail(err, E2BIG, "the body is too large; see %s",
			    takes_pieces(x) ? "--upload-size" : "--http-body");
	return 0;
}

static void take_headers(struct exchange *x, const char *url, const char *method)
{
	x->client->stage = STAGE_BODY;
	x->method = method;
	x->is_get = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
	const char *media_types = exchange_header(x, x->is_get ? "Accept" : "Content-Type");
	x->in_protobuf = media_types && strcasestr(media_types, "protobuf");
	const struct config *config = x->server->globals->config;
	int r = routes_find(x, url, &x->refusal);
	x->body_limit = takes_pieces(x) ? config->upload_size : config->http_body;
	if (r == 0 && check_sizes(x, &x->refusal) == 0 && routes_begin(x, &x->refusal) == 0)
		return;

	x->body_limit = MIN(x->body_limit, config->http_body);
	/* A reply before the body closes the connection, and a client that is still sending may
	 * never read it. So a body of ordinary size is let pass, unless the client has asked. */
	if (exchange_header(x, MHD_HTTP_HEADER_EXPECT) || check_sizes(x, NULL) < 0)
		reply_with_error(x, &x->refusal);
}

static void pass_piece(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	x->route->take(x, buffer_bytes(&x->body), &x->refusal);
	x->body.size = 0;
}

/* The client waits in its socket while a thread has the piece. */
static void hand_over(struct exchange *x)
{
	if (x->body.size < PIECE_BYTES)
		http_client_start_clock(x->client);
	else
		exchange_pause(x, pass_piece);
}

static void take_piece(struct exchange *x, struct bytes piece)
{
	x->received += piece.size;
	if (x->received > x->body_limit)
		http_client_drop(x->client, MHD_HTTP_CONTENT_TOO_LARGE);
	if (x->refusal.code || x->is_get || x->client->is_dropped)
		return;

	buffer_append(&x->body, piece.data, piece.size);
	exchange_charge(x, x->body.size);
	if (x->body.failed)
		error_set(&x->refusal, ENOMEM, "there is no memory for the request");
	else if (x->body.size > SMALL_BODY_BYTES && user_exceeds(x->user, RESOURCE_QUEUED_BYTES))
		error_set(&x->refusal, EBUSY, "too many bytes are queued; see --user-bytes");
	if (x->refusal.code) {
		buffer_clear(&x->body);
		exchange_charge(x, 0);
	} else if (takes_pieces(x)) {
		hand_over(x);
	}
}

static void run_route(struct exchange *x)
{
	if (x->refusal.code || x->route->answer(x, &x->refusal) < 0)
		reply_with_error(x, &x->refusal);
}

static void answer(struct exchange *x)
{
	x->client->stage = STAGE_ANSWERING;
	x->arrived_us = monotonic_ns() / 1000;
	http_client_stop_clock(x->client);
	if (takes_pieces(x) && !x->refusal.code)
		exchange_submit(x, POOL_PIECES, pass_piece, run_route);
	else
		run_route(x);
	if (x->client->stage == STAGE_ANSWERING && !x->client->is_dropped)
		http_client_suspend(x->client);
}

enum MHD_Result stages_advance(UNUSED void *server, UNUSED struct MHD_Connection *connection,
			       const char *url, const char *method, UNUSED const char *version,
			       const char *piece, size_t *piece_size, void **exchange)
{
	struct exchange *x = *exchange;
	/* The next chunk of a body can follow at once. It comes again when the thread is done. */
	if (x && x->client->has_task)
		return MHD_YES;
	if (!x || x->client->is_dropped)
		return MHD_NO;
	if (x->client->stage == STAGE_HEADERS)
		take_headers(x, url, method);
	else if (*piece_size)
		take_piece(x, bytes_of(piece, *piece_size));
	else if (x->client->stage == STAGE_BODY)
		answer(x);
	*piece_size = 0;
	return MHD_YES;
}
