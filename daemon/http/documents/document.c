#include "daemon/http/documents/document.h"

#include "daemon/http/reply.h"
#include "daemon/requests/resolving.h"
#include "gzip/gzip.h"

/* A body may inflate to this many times --http-body, and is first given as many times its size. */
#define INFLATION 16
/* Until its reply exists, a document is taken to need this many times its own size. */
#define REPLY_GROWTH 2

static struct document *document_of(const struct request *request)
{
	return CONTAINER_OF((Symd__Request *)request->message, struct document, message);
}

/* ---- The request ---- */

static int prepare(struct request *request, struct symd_error *err)
{
	request->pool = POOL_WORKERS;
	return document_use_modules(document_of(request), err);
}

static int write_reply(struct request *request, struct buffer *out, struct symd_error *err)
{
	struct document *document = document_of(request);
	int r = document->type->write(document, out, err);
	if (r < 0)
		return r;
	document->missing_modules = document_list_missing(document);
	return document->missing_modules ? 0 : fail_reply_memory(err);
}

static const struct handler document_handler = {.prepare = prepare, .write_whole = write_reply};

static void deliver(struct request *request)
{
	struct exchange *x = request->context;
	const struct document *document = document_of(request);
	const char *missing = document->missing_modules;
	if (missing && *missing)
		x->missing_modules = arena_string(&x->arena, missing, strlen(missing));
	x->reply_type = document->type->reply_type;
	call_deliver(request);
}

static void start(struct exchange *x)
{
	if (x->refusal.code)
		reply_with_error(x, &x->refusal);
	else
		call_start(x, &document_handler);
}

/* ---- Reading ---- */

static void resolve(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	document_resolve(document_of(call_request(x)), &x->refusal);
}

static void read_document(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	struct document *document = document_of(call_request(x));
	if (document_unpack(document, x, &x->refusal) < 0)
		return;
	document->request->input = x->body;
	x->body = (struct buffer){0};
	document->type->read(document, &x->refusal);
}

static size_t inflation_limit(const struct exchange *x)
{
	const struct config *config = x->server->globals->config;
	return MIN(INFLATION * config->http_body, config->user_bytes / 2);
}

static void finish_reading(struct exchange *x);

/* A worker cannot charge the user, so the room is paid for before it starts. */
static int start_reading(struct exchange *x, size_t room, struct symd_error *err)
{
	struct document *document = document_of(call_request(x));
	document->room = MIN(room, inflation_limit(x));
	exchange_charge(x, x->body.size + document->room);
	if (room && user_exceeds(x->user, RESOURCE_QUEUED_BYTES)) {
		exchange_charge(x, x->body.size);
		return fail(err, EBUSY, "too many bytes are queued; see --user-bytes");
	}
	exchange_submit(x, POOL_WORKERS, read_document, finish_reading);
	return 0;
}

static void finish_reading(struct exchange *x)
{
	struct request *request = call_request(x);
	struct document *document = document_of(request);
	bool lacks_room = x->refusal.code == E2BIG && x->body.size;
	if (lacks_room && document->room < inflation_limit(x)) {
		x->refusal.code = 0;
		size_t room = INFLATION * MAX(document->room, x->body.size);
		if (start_reading(x, room, &x->refusal) == 0)
			return;
	} else if (lacks_room) {
		error_set(&x->refusal, E2BIG,
			  "%s inflates to more than %zu bytes; see --http-body and --user-bytes",
			  document->type->name, document->room);
	}

	buffer_clear(&x->body);
	exchange_charge(x, REPLY_GROWTH * (request->input.size + request->arena.allocated));
	if (document->debug_id_count && !x->refusal.code)
		exchange_submit(x, resolving_pool(request->globals), resolve, start);
	else
		start(x);
}

static int read_timeout(const struct exchange *x, uint32_t *ret, struct symd_error *err)
{
	const char *text = exchange_argument(x, "timeout_ms");
	if (!text)
		return 0;
	if (!*text || text[strspn(text, "0123456789")])
		return fail(err, EINVAL, "timeout_ms must be a whole number");
	*ret = (uint32_t)MIN(strtoull(text, NULL, 10), UINT32_MAX);
	return 0;
}

int document_answer(struct exchange *x, const struct document_type *type, struct symd_error *err)
{
	/* A profile is protobuf, but of no message of ours. */
	x->in_protobuf = false;
	int r = call_open(x, err);
	if (r < 0)
		return r;
	struct request *request = call_request(x);
	struct document *document = arena_alloc(&request->arena, sizeof(*document));
	if (!document)
		return fail_document_memory(err);
	*document =
		(struct document){.message = SYMD__REQUEST__INIT, .type = type, .request = request};
	request->message = &document->message;
	request->deliver = deliver;

	r = read_timeout(x, &document->message.timeout_ms, err);
	size_t room = is_gzip(buffer_bytes(&x->body)) ? INFLATION * x->body.size : 0;
	return r < 0 ? r : start_reading(x, room, err);
}
