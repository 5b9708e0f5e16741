#include <event2/buffer.h>

#include "daemon/http/client.h"
#include "proto/routes.h"

#define JSON_MEDIA_TYPE "application/json"

static int status_for(int code)
{
	static const int statuses[][2] = {
		{0, 200},      {EINVAL, 400},      {EBADMSG, 400}, {EPROTONOSUPPORT, 400},
		{EACCES, 401}, {EPERM, 403},       {ENOENT, 404},  {EOPNOTSUPP, 405},
		{E2BIG, 413},  {EMEDIUMTYPE, 415}, {EBUSY, 503},   {ENOMEM, 503},
		{EMFILE, 503}, {ESHUTDOWN, 503},
	};
	for (size_t i = 0; i < COUNT_OF(statuses); i++)
		if (statuses[i][0] == code)
			return statuses[i][1];
	return HTTP_INTERNAL;
}

void reply_add_header(struct http_client *client, const char *name, const char *value)
{
	evhttp_add_header(evhttp_request_get_output_headers(client->exchange.incoming), name,
			  value);
}

static void on_sent(UNUSED struct evhttp_request *incoming, void *context)
{
	struct http_client *client = context;
	http_client_end_exchange(client);
	http_client_start_clock(client);
	if (client->server->loop->stopping)
		http_client_drop(client, 0);
}

/* A body that is `lasting` stays as it is until the exchange ends, and is not copied. */
static void send_reply(struct http_client *client, int status, const char *media_type,
		       struct bytes body, bool lasting)
{
	struct http_exchange *x = &client->exchange;
	struct evbuffer *output = evhttp_request_get_output_buffer(x->incoming);
	int r = body.size ? 0 : -1;
	/* evhttp would send a body after HEAD too. */
	if (r == 0 && evhttp_request_get_command(x->incoming) != EVHTTP_REQ_HEAD)
		r = lasting ? evbuffer_add_reference(output, body.data, body.size, NULL, NULL)
			    : evbuffer_add(output, body.data, body.size);
	if (r < 0)
		status = HTTP_SERVUNAVAIL;

	reply_add_header(client, "Content-Type", media_type);
	reply_add_header(client, "X-Content-Type-Options", "nosniff");
	if (status == HTTP_SERVUNAVAIL)
		reply_add_header(client, "Retry-After", "1");
	if (status == 401)
		reply_add_header(client, "WWW-Authenticate", "Bearer realm=\"symd\"");
	if (client->is_surplus || client->server->loop->stopping)
		reply_add_header(client, "Connection", "close");

	metrics_count(&client->server->metrics, x->route, status,
		      monotonic_ns() / 1000 - x->started_us);
	user_set_queued(client->user, &client->charged,
			(lasting ? 0 : body.size) + (x->request ? request_size(x->request) : 0));
	http_client_start_clock(client);
	evhttp_request_set_on_complete_cb(x->incoming, on_sent, client);
	evhttp_send_reply(MOVE(x->incoming), status, NULL, NULL);
}

/* An encoding that failed is empty. */
static void send_encoded(struct http_client *client, int code, const struct buffer *encoded,
			 bool lasting)
{
	bool in_protobuf = client->exchange.in_protobuf;
	size_t skipped = in_protobuf ? FRAME_PREFIX_SIZE : 0;
	struct bytes body = {0};
	if (encoded->size)
		body = bytes_of(encoded->data + skipped, encoded->size - skipped);
	send_reply(client, status_for(code), in_protobuf ? PROTOBUF_MEDIA_TYPE : JSON_MEDIA_TYPE,
		   body, lasting);
}

void reply_with_text(struct http_client *client, const char *media_type, const char *text)
{
	send_reply(client, HTTP_OK, media_type, bytes_of(text, strlen(text)), false);
}

void reply_with_error(struct http_client *client, const struct symd_error *err)
{
	SCOPED(buffer) encoded = {0};
	encode_error(&encoded, !client->exchange.in_protobuf, 0, err);
	counter_add(client->server->globals, COUNTER_REQUESTS_REFUSED, 1);
	send_encoded(client, err->code, &encoded, false);
}

/* Admission could only guess the size of a reply. One that is past the budget by itself would never
 * find room, so it may go when little else is queued. */
static bool has_room_for(const struct http_client *client, size_t size)
{
	uint64_t budget = client->user->users->limits[RESOURCE_QUEUED_BYTES];
	uint64_t others = client->user->used[RESOURCE_QUEUED_BYTES] - client->charged;
	return size <= client->charged || others + size <= budget || others <= budget / 16;
}

void reply_deliver(struct request *request)
{
	struct http_client *client = request->context;
	client->exchange.is_started = false;
	if (!has_room_for(client, request_size(request)))
		request_shrink(request);
	if (!has_room_for(client, request_size(request))) {
		struct symd_error err;
		error_set(&err, EBUSY, "too many bytes are queued; see --user-bytes");
		request_replace_reply(request, &err);
	}
	send_encoded(client, request->error_code, &request->output, true);
}
