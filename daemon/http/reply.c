#include "daemon/http/reply.h"

#include <event2/buffer.h>

#include "daemon/http/json_forms.h"
#include "daemon/http/server.h"
#include "proto/routes.h"

#define JSON_MEDIA_TYPE "application/json"

uint64_t monotonic_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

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
	evhttp_add_header(evhttp_request_get_output_headers(client->exchange.request), name, value);
}

static void on_sent(UNUSED struct evhttp_request *request, void *context)
{
	struct http_client *client = context;
	http_client_end_exchange(client);
	http_client_start_clock(client);
	if (client->server->daemon->stopping)
		http_client_drop(client, 0);
}

static void add_headers(struct http_client *client, int status, const char *media_type)
{
	reply_add_header(client, "Content-Type", media_type);
	reply_add_header(client, "X-Content-Type-Options", "nosniff");
	if (status == HTTP_SERVUNAVAIL)
		reply_add_header(client, "Retry-After", "1");
	if (status == 401)
		reply_add_header(client, "WWW-Authenticate", "Bearer realm=\"symd\"");
	if (client->is_surplus || client->server->daemon->stopping)
		reply_add_header(client, "Connection", "close");
}

/* A body that is `lasting` stays as it is until the exchange ends, and is not copied. */
static void send_reply(struct http_client *client, int status, const char *media_type,
		       struct bytes body, bool lasting)
{
	struct exchange *x = &client->exchange;
	struct evbuffer *output = evhttp_request_get_output_buffer(x->request);
	int r = body.size ? 0 : -1;
	/* evhttp would send a body after HEAD too. */
	if (r == 0 && evhttp_request_get_command(x->request) != EVHTTP_REQ_HEAD)
		r = lasting ? evbuffer_add_reference(output, body.data, body.size, NULL, NULL)
			    : evbuffer_add(output, body.data, body.size);
	if (r < 0)
		status = HTTP_SERVUNAVAIL;

	add_headers(client, status, media_type);
	metrics_count(&client->server->metrics, x->route, status, monotonic_us() - x->started_us);
	http_client_charge(client, body.size + (x->call ? x->call->arena.allocated : 0));
	http_client_start_clock(client);
	evhttp_request_set_on_complete_cb(x->request, on_sent, client);
	evhttp_send_reply(MOVE(x->request), status, NULL, NULL);
}

/* An encoding that failed is empty. */
static void send_encoded(struct http_client *client, int code, const struct buffer *encoded,
			 bool lasting)
{
	bool in_protobuf = client->exchange.in_protobuf;
	size_t skipped = in_protobuf ? FRAME_PREFIX_SIZE : 0;
	struct bytes body = {0};
	if (!encoded->failed && encoded->size)
		body = bytes_of(encoded->data + skipped, encoded->size - skipped);
	send_reply(client, status_for(code), in_protobuf ? PROTOBUF_MEDIA_TYPE : JSON_MEDIA_TYPE,
		   body, lasting);
}

void reply_with_text(struct http_client *client, const char *media_type, struct buffer *text)
{
	const char *whole = buffer_text(text);
	send_reply(client, HTTP_OK, media_type, bytes_of(whole, strlen(whole)), false);
}

void reply_with_error(struct http_client *client, const struct symd_error *err)
{
	Symd__Error error = SYMD__ERROR__INIT;
	error.code = (uint32_t)err->code;
	error.message = text_to_wire(err->message);
	Symd__Reply reply = SYMD__REPLY__INIT;
	reply.body_case = SYMD__REPLY__BODY_ERROR;
	reply.error = &error;

	SCOPED(buffer) encoded = {0};
	if (client->exchange.in_protobuf)
		frame_append(&encoded, &reply.base, MAX_REPLY_BYTES, NULL);
	else
		json_write_error(&encoded, &error);
	tally_add(&client->server->daemon->commons, TALLY_REQUESTS_REFUSED, 1);
	send_encoded(client, err->code, &encoded, false);
}

static void deliver(struct call *call)
{
	struct http_client *client = call->context;
	client->exchange.call_is_started = false;
	send_encoded(client, call->error_code, &call->output, true);
}

static int encode_protobuf(struct call *call, struct symd_error *err)
{
	return frame_append(&call->output, &call->reply.base, MAX_REPLY_BYTES, err);
}

const struct transport json_transport = {json_write_reply, deliver};
const struct transport protobuf_transport = {encode_protobuf, deliver};
