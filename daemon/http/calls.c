#include "daemon/http/calls.h"

#include "base/debug_id.h"
#include "daemon/http/reply.h"
#include "daemon/requests/resolving.h"
#include "proto/routes.h"

#define DEFAULT_WAIT_MS 10000
/* Once half the places are taken, so that requests which wait for a job cannot take them all. */
#define CROWDED_WAIT_MS 100

#define MAX_JSON_ON_LOOP (4 * KIB)
#define MAX_PROTOBUF_ON_LOOP (256 * KIB)
/* Until its reply exists, a request is taken to need this many times its own size. */
#define REPLY_GROWTH 32
#define MAX_FORECAST (32 * MIB)

struct http_call {
	Symd__Request__BodyCase kind;
	struct bytes build_id; /* of the path; may be empty */
	const char *debug_id;  /* that the path has in its place; or NULL */
	bool may_block;        /* it is being decoded where debug ids can be resolved */
	struct request *request;
	bool is_started; /* and not yet delivered */
};

/* ---- Which request ---- */

static bool is_about_daemon(Symd__Request__BodyCase kind)
{
	return kind == SYMD__REQUEST__BODY_HELLO || kind == SYMD__REQUEST__BODY_STATUS;
}

static int begin(struct exchange *x, Symd__Request__BodyCase kind, const char *hex_id,
		 const char *methods, struct symd_error *err)
{
	if (!kind || (hex_id && is_about_daemon(kind)))
		return fail_no_route(err);
	x->label = route_name(kind);
	int r = require_method(x, methods, err);
	if (r < 0)
		return r;

	struct http_call *call = arena_array(&x->arena, 1, sizeof(*call));
	if (!call)
		return fail_memory(err, "accepting a request");
	*call = (struct http_call){.kind = kind};
	x->state = call;
	if (hex_id && is_debug_id(hex_id)) {
		call->debug_id = arena_string(&x->arena, hex_id, strlen(hex_id));
		return call->debug_id ? 0 : fail_memory(err, "accepting a request");
	}
	return hex_id ? parse_build_id(hex_id, &x->arena, &call->build_id, err) : 0;
}

int call_begin(struct exchange *x, struct symd_error *err)
{
	Symd__Request__BodyCase kind = route_body(x->arguments[0]);
	return begin(x, kind, NULL, is_about_daemon(kind) ? "GET, HEAD, POST" : "POST", err);
}

int call_begin_on_module(struct exchange *x, struct symd_error *err)
{
	return begin(x, route_body(x->arguments[1]), x->arguments[0], "POST", err);
}

int call_begin_description(struct exchange *x, struct symd_error *err)
{
	return begin(x, SYMD__REQUEST__BODY_LOAD, x->arguments[0], x->route->methods, err);
}

/* ---- Decoding ---- */

static int decode_json(struct http_call *call, struct json_reader reader, struct bytes body)
{
	struct symd_error *err = reader.err;
	json_t *object;
	int r = parse_json(body, &object, err);
	if (r < 0)
		return r;

	const struct handler *handler = handler_for(call->kind);
	struct arena *arena = &call->request->arena;
	uint32_t timeout_ms = read_number(&reader, object, "timeout_ms");
	json_object_del(object, "timeout_ms");
	read_object(&reader, object, "the body", handler->json_members);
	Symd__Request *message = reader_message(&reader, &symd__request__descriptor);
	if (message && !message_add_body(arena, &message->base, call->kind))
		reader.result = fail_memory(err, "reading a request");
	if (message && reader.result == 0) {
		message->timeout_ms = timeout_ms;
		if (handler->read_json)
			handler->read_json(&reader, object, message);
	}
	call->request->message = message;
	json_decref(reader.module_numbers);
	json_decref(object);
	return reader.result;
}

static int decode_protobuf(struct http_call *call, struct bytes body, struct symd_error *err)
{
	const Symd__Request **message = &call->request->message;
	int r = frame_unpack(&symd__request__descriptor, body, &call->request->arena, message, err);
	if (r == -EBADMSG)
		return fail(err, EBADMSG, "the body is not a symd.Request message");
	if (r < 0)
		return r;
	if ((*message)->body_case != call->kind)
		return fail(err, EINVAL, "the message is not a request for the route %s",
			    route_name(call->kind));
	if (call->build_id.size && !bytes_equal(call->build_id, route_module(*message)))
		return fail(err, EINVAL, "the message must name the path's build id, and no other");
	return (*message)->fd_count ? fail(err, EINVAL, "HTTP carries no descriptors") : 0;
}

static void decode(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	struct http_call *call = x->state;
	struct json_reader reader = {
		.arena = &call->request->arena,
		.err = &x->refusal,
		.globals = call->may_block ? x->server->globals : NULL,
		.user = x->user,
	};
	if (call->debug_id)
		call->build_id = read_id(&reader, call->debug_id);
	if (reader.result < 0)
		return;
	reader.build_id = call->build_id;
	if (x->in_protobuf && !x->is_get)
		decode_protobuf(call, buffer_bytes(&x->body), &x->refusal);
	else
		decode_json(call, reader, buffer_bytes(&x->body));
}

/* ---- Running ---- */

static uint32_t wait_ms(const struct exchange *x, uint32_t asked_ms)
{
	const struct config *config = x->server->globals->config;
	uint64_t most_ms = x->user->http_request_count > (config->http_requests + 1) / 2
				   ? CROWDED_WAIT_MS
				   : config->http_timeout_ms;
	return (uint32_t)MIN(asked_ms ? asked_ms : DEFAULT_WAIT_MS, most_ms);
}

void call_deliver(struct request *request)
{
	struct exchange *x = request->context;
	struct http_call *call = x->state;
	call->is_started = false;
	if (!x->client->is_dropped)
		reply_with_output(x, request);
}

int call_open(struct exchange *x, struct symd_error *err)
{
	int r = exchange_admit(x, err);
	if (r < 0)
		return r;
	if (!x->state)
		x->state = arena_calloc(&x->arena, 1, sizeof(struct http_call));
	struct http_call *call = x->state;
	if (!call || !(call->request = request_new(x->server->dispatcher, x->user)))
		return fail_memory(err, "accepting a request");
	call->request->deliver = call_deliver;
	call->request->context = x;
	call->request->peer = &x->client->peer;
	call->request->in_json = !x->in_protobuf;
	x->server->request_count++;
	x->user->http_request_count++;
	return 0;
}

struct request *call_request(const struct exchange *x)
{
	const struct http_call *call = x->state;
	return call->request;
}

void call_start(struct exchange *x, const struct handler *handler)
{
	struct http_call *call = x->state;
	Symd__Request *message = (Symd__Request *)call->request->message;
	message->timeout_ms = wait_ms(x, message->timeout_ms);
	call->is_started = true;
	request_start(call->request, handler);
}

static void start_decoded(struct exchange *x)
{
	struct http_call *call = x->state;
	if (x->refusal.code == EWOULDBLOCK && !call->may_block) {
		call->may_block = true;
		x->refusal.code = 0;
		exchange_submit(x, resolving_pool(x->server->globals), decode, start_decoded);
		return;
	}
	buffer_clear(&x->body);
	if (x->refusal.code)
		reply_with_error(x, &x->refusal);
	else
		call_start(x, handler_for(call->kind));
}

int call_answer(struct exchange *x, struct symd_error *err)
{
	int r = call_open(x, err);
	if (r < 0)
		return r;

	size_t size = x->body.size;
	exchange_charge(x, MAX(size, MIN(size * REPLY_GROWTH, MAX_FORECAST)));
	bool is_large = size > (x->in_protobuf ? MAX_PROTOBUF_ON_LOOP : MAX_JSON_ON_LOOP);
	exchange_submit(x, is_large ? POOL_WORKERS : POOL_NONE, decode, start_decoded);
	return 0;
}

void call_end(struct exchange *x)
{
	struct http_call *call = x->state;
	if (!call || !call->request)
		return;
	if (call->is_started)
		request_abandon(call->request);
	else
		request_free(call->request);
	x->server->request_count--;
	x->user->http_request_count--;
}
