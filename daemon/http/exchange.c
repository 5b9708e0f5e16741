/* Routes an HTTP request, decodes its body and starts it. */
#include <event2/buffer.h>

#include "base/text.h"
#include "daemon/http/client.h"
#include "proto/routes.h"

#define DEFAULT_WAIT_MS 10000
/* Once half the places are taken, so that requests which wait for a job cannot take them all. */
#define CROWDED_WAIT_MS 100

/* A parsed JSON value takes some 100 bytes, however short its text. */
#define MAX_VALUES (4 * MAX_BATCH)
#define MAX_JSON_ON_LOOP (4 * KIB)
#define MAX_PROTOBUF_ON_LOOP (256 * KIB)
/* Until its reply exists, a request is taken to need this many times its own size. */
#define REPLY_GROWTH 32
#define MAX_FORECAST (32 * MIB)

static const char *header(const struct http_client *client, const char *name)
{
	return evhttp_find_header(evhttp_request_get_input_headers(client->exchange.incoming),
				  name);
}

/* ---- Routes ---- */

static int require_method(struct http_client *client, bool may_get, bool may_post,
			  struct symd_error *err)
{
	bool is_post = evhttp_request_get_command(client->exchange.incoming) == EVHTTP_REQ_POST;
	if (client->exchange.is_get ? may_get : is_post && may_post)
		return 0;
	const char *methods = !may_get ? "POST" : may_post ? "GET, HEAD, POST" : "GET, HEAD";
	reply_add_header(client, "Allow", methods);
	return fail(err, EOPNOTSUPP, "this route takes %s", methods);
}

/* Splits "/v1/NAME", "/v1/modules/BUILD_ID/NAME" or "/v1/modules/BUILD_ID" in place. */
static int find_route(struct http_client *client, char *path, char **ret_hex_id,
		      struct symd_error *err)
{
	bool is_api = starts_with(path, "/v1/");
	char *name = is_api ? path + strlen("/v1/") : NULL;
	if (name && starts_with(name, "modules/")) {
		name += strlen("modules/");
		*ret_hex_id = strsep(&name, "/");
	}

	Symd__Request__BodyCase route = name ? route_body(name) : SYMD__REQUEST__BODY__NOT_SET;
	bool is_module = *ret_hex_id && (!name || !*name);
	bool is_about_daemon =
		route == SYMD__REQUEST__BODY_HELLO || route == SYMD__REQUEST__BODY_STATUS;
	if (!is_module && (!route || (is_about_daemon && *ret_hex_id)))
		return fail(err, ENOENT,
			    "there is no such route; try POST /v1/modules/BUILD_ID/symbolize");
	client->exchange.route = is_module ? SYMD__REQUEST__BODY_LOAD : route;
	return require_method(client, is_module || is_about_daemon, !is_module, err);
}

static int serve_probe(struct http_client *client, bool needs_readiness, struct symd_error *err)
{
	int r = require_method(client, true, false, err);
	if (r < 0)
		return r;
	if (needs_readiness && client->server->loop->stopping)
		return fail(err, ESHUTDOWN, "the daemon is stopping");
	reply_with_text(client, "text/plain", "ok\n");
	return 0;
}

static int serve_metrics(struct http_client *client, struct symd_error *err)
{
	int r = require_method(client, true, false, err);
	if (r < 0)
		return r;
	SCOPED(buffer) text = {0};
	metrics_write(client->server, &text);
	reply_with_text(client, "text/plain; version=0.0.4", buffer_text(&text));
	return 0;
}

/* ---- Requests ---- */

static int parse_json(struct bytes text, json_t **ret, struct symd_error *err)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	size_t mark_size = strlen(byte_order_mark), value_count = 0;
	if (text.size >= mark_size && memcmp(text.data, byte_order_mark, mark_size) == 0)
		text = bytes_of(text.data + mark_size, text.size - mark_size);
	if (text.size == 0)
		text = bytes_of("{}", 2);
	for (size_t i = 0; i < text.size; i++)
		value_count += text.data[i] == ',' || text.data[i] == '[' || text.data[i] == '{';
	if (value_count > MAX_VALUES)
		return fail(err, E2BIG, "the body has more than %d values", MAX_VALUES);

	json_error_t problem;
	*ret = json_loadb((const char *)text.data, text.size, JSON_REJECT_DUPLICATES, &problem);
	if (*ret)
		return 0;
	if (json_error_code(&problem) == json_error_out_of_memory)
		return fail_memory(err, "reading a request");
	return fail(err, EINVAL, "the body is not JSON: %s, at line %d, column %d", problem.text,
		    problem.line, problem.column);
}

/* An empty body stands for "{}". */
static int decode_json(struct http_exchange *x, struct symd_error *err)
{
	json_t *object;
	int r = parse_json(x->body, &object, err);
	if (r < 0)
		return r;

	const struct handler *handler = handler_for(x->route);
	struct arena *arena = &x->request->arena;
	struct json_reader reader = {.arena = arena, .build_id = x->build_id, .err = err};
	uint32_t timeout_ms = read_number(&reader, object, "timeout_ms");
	json_object_del(object, "timeout_ms");
	read_object(&reader, object, "the body", handler->json_members);
	Symd__Request *message = reader_message(&reader, &symd__request__descriptor);
	if (message && !message_add_body(arena, &message->base, x->route))
		reader.result = fail_memory(err, "reading a request");
	if (message && reader.result == 0) {
		message->timeout_ms = timeout_ms;
		if (handler->read_json)
			handler->read_json(&reader, object, message);
	}
	x->request->message = message;
	json_decref(reader.module_numbers);
	json_decref(object);
	return reader.result;
}

static int decode_protobuf(struct http_exchange *x, struct symd_error *err)
{
	const Symd__Request **message = &x->request->message;
	int r = frame_unpack(&symd__request__descriptor, x->body, &x->request->arena, message, err);
	if (r == -EBADMSG)
		return fail(err, EBADMSG, "the body is not a symd.Request message");
	if (r < 0)
		return r;
	if ((*message)->body_case != x->route)
		return fail(err, EINVAL, "the message is not a request for the route %s",
			    route_name(x->route));
	if (x->build_id.size && !bytes_equal(x->build_id, route_module(*message)))
		return fail(err, EINVAL, "the message must name the path's build id, and no other");
	return (*message)->fd_count ? fail(err, EINVAL, "HTTP carries no descriptors") : 0;
}

static void decode(struct task *task)
{
	struct http_exchange *x = CONTAINER_OF(task, struct http_exchange, task);
	x->result = x->in_protobuf && !x->is_get ? decode_protobuf(x, &x->error)
						 : decode_json(x, &x->error);
}

static uint32_t wait_ms(const struct http_server *server, uint32_t asked_ms)
{
	const struct config *config = server->globals->config;
	uint64_t most_ms = server->request_count > (config->http_requests + 1) / 2
				   ? CROWDED_WAIT_MS
				   : config->http_timeout_ms;
	return (uint32_t)MIN(asked_ms ? asked_ms : DEFAULT_WAIT_MS, most_ms);
}

static void start_decoded(struct task *task)
{
	struct http_client *client = CONTAINER_OF(task, struct http_client, exchange.task);
	struct http_exchange *x = &client->exchange;
	x->decoding = false;
	if (!client->stream) {
		http_client_end_exchange(client);
		return;
	}
	evbuffer_drain(client->body, SIZE_MAX);
	if (x->result < 0) {
		reply_with_error(client, &x->error);
		return;
	}

	Symd__Request *message = (Symd__Request *)x->request->message;
	message->timeout_ms = wait_ms(client->server, message->timeout_ms);
	x->is_started = true;
	request_start(x->request, handler_for(x->route));
}

static int check_admission(const struct http_client *client, struct symd_error *err)
{
	const struct http_server *server = client->server;
	const char *encoding = header(client, "Content-Encoding");
	if (encoding && strcasecmp(encoding, "identity") != 0)
		return fail(err, EMEDIUMTYPE, "the body must not be compressed");
	if (server->loop->stopping)
		return fail(err, ESHUTDOWN, "the daemon is stopping");
	if (client->is_surplus)
		return fail(err, EBUSY, "there are too many connections; see --user-connections");
	if (server->request_count >= server->globals->config->http_requests)
		return fail(err, EBUSY, "too many requests are in flight; see --http-requests");
	if (user_exceeds(client->user, RESOURCE_QUEUED_BYTES))
		return fail(err, EBUSY, "too many bytes are queued; see --user-bytes");
	return 0;
}

static int take_body(struct http_client *client, struct symd_error *err)
{
	struct http_exchange *x = &client->exchange;
	struct evbuffer *input = evhttp_request_get_input_buffer(x->incoming);
	size_t size = x->is_get ? 0 : evbuffer_get_length(input);
	if (size && (evbuffer_add_buffer(client->body, input) < 0 ||
		     !(x->body.data = evbuffer_pullup(client->body, -1))))
		return fail_memory(err, "accepting a request");
	x->body.size = size;
	user_set_queued(client->user, &client->charged,
			MAX(size, MIN(size * REPLY_GROWTH, MAX_FORECAST)));
	return 0;
}

static int make_request(struct http_client *client, const char *hex_id, struct symd_error *err)
{
	struct http_exchange *x = &client->exchange;
	int r = check_admission(client, err);
	if (r < 0)
		return r;
	x->request = request_new(client->server->dispatcher, client->user);
	if (!x->request)
		return fail_memory(err, "accepting a request");
	x->request->deliver = reply_deliver;
	x->request->context = client;
	x->request->peer = &client->peer;
	x->request->in_json = !x->in_protobuf;
	client->server->request_count++;

	if (hex_id)
		r = parse_build_id(hex_id, &x->request->arena, &x->build_id, err);
	if (r == 0)
		r = take_body(client, err);
	if (r < 0)
		return r;

	x->task = (struct task){.run = decode, .done = start_decoded, .owner = (uintptr_t)client};
	x->decoding = x->body.size > (x->in_protobuf ? MAX_PROTOBUF_ON_LOOP : MAX_JSON_ON_LOOP);
	loop_submit(client->server->loop, x->decoding ? POOL_WORKERS : POOL_NONE, &x->task);
	return 0;
}

/* A failure is yet to be sent. */
static int serve(struct http_client *client, struct symd_error *err)
{
	const char *given =
		evhttp_uri_get_path(evhttp_request_get_evhttp_uri(client->exchange.incoming));
	AUTO_FREE char *path = strdup(given ? given : "");
	if (!path)
		return fail_memory(err, "accepting a request");
	if (strcmp(path, "/healthz") == 0 || strcmp(path, "/readyz") == 0)
		return serve_probe(client, strcmp(path, "/readyz") == 0, err);

	if (!tokens_admit(&client->server->tokens, header(client, "Authorization")))
		return fail(err, EACCES, "%s",
			    header(client, "Authorization")
				    ? "the token is wrong"
				    : "a token is needed, as Authorization: Bearer TOKEN");
	if (strcmp(path, "/metrics") == 0)
		return serve_metrics(client, err);

	char *hex_id = NULL;
	int r = find_route(client, path, &hex_id, err);
	return r < 0 ? r : make_request(client, hex_id, err);
}

void exchange_begin(struct evhttp_request *incoming, void *server)
{
	struct http_client *client = http_client_of(server, incoming);
	if (!client) {
		evhttp_send_error(incoming, HTTP_SERVUNAVAIL, NULL);
		return;
	}

	struct http_exchange *x = &client->exchange;
	*x = (struct http_exchange){.incoming = incoming, .started_us = monotonic_ns() / 1000};
	x->is_get = evhttp_request_get_command(incoming) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	const char *media_types = header(client, x->is_get ? "Accept" : "Content-Type");
	x->in_protobuf = media_types && strcasestr(media_types, "protobuf");
	client->received = 0;
	http_client_stop_clock(client);

	struct symd_error err;
	if (serve(client, &err) < 0)
		reply_with_error(client, &err);
}
