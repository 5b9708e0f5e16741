#include "daemon/http/reply.h"
#include "daemon/http/uploads.h"
#include "daemon/requests/json_reader.h"
#include "daemon/uploads/copies.h"
#include "render/json.h"

#define MAX_PAGE_MODULES 1000

/* A thread writes the reply into the exchange's body. */
struct module_query {
	struct bytes build_id; /* to withdraw, or to list from */
	size_t limit;
};

static void write_time(struct buffer *out, uint64_t time_s)
{
	struct tm time = {0};
	char text[sizeof("2000-01-01T00:00:00Z")];
	gmtime_r(&(time_t){(time_t)time_s}, &time);
	json_string(out, "uploaded", strftime(text, sizeof(text), "%FT%TZ", &time) ? text : "");
}

/* The module's time is that of its newest file. */
static void write_module(struct buffer *out, const struct upload *uploads, size_t count)
{
	uint64_t size = 0, time_s = 0;
	json_open(out, NULL, '{');
	json_hex(out, "build_id", uploads[count - 1].id);
	json_open(out, "files", '[');
	for (const struct upload *upload = uploads; upload < uploads + count; upload++) {
		json_open(out, NULL, '{');
		json_string(out, "kind", file_kind_name(upload->kind));
		json_number(out, "size", upload->object.size);
		write_time(out, upload->object.time_s);
		json_close(out, "}");
		size += upload->object.size;
		time_s = MAX(time_s, upload->object.time_s);
	}
	json_close(out, "]");
	json_number(out, "size", size);
	write_time(out, time_s);
	json_close(out, "}");
}

static void reply_with_body(struct exchange *x)
{
	if (x->refusal.code)
		reply_with_error(x, &x->refusal);
	else
		reply_with_json(x, &x->body);
}

static int begin_query(struct exchange *x, const char *hex_id, size_t limit, struct symd_error *err)
{
	struct module_query *query = arena_alloc(&x->arena, sizeof(*query));
	if (!query)
		return fail_memory(err, "accepting a request");
	*query = (struct module_query){.limit = limit};
	x->state = query;
	x->body.size = 0;
	int r = exchange_admit(x, err);
	return r == 0 && hex_id ? parse_build_id(hex_id, &x->arena, &query->build_id, err) : r;
}

/* ---- Listing ---- */

static void list(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	const struct module_query *query = x->state;
	struct symd_error err;
	SCOPED(objects) objects = {.globals = x->server->globals, .err = &err};
	AUTO_FREE upload_array uploads = {0};
	int has_more =
		catalog_list(&objects, x->user->tenant, query->build_id, query->limit, &uploads);
	if (has_more < 0) {
		x->refusal = err;
		return;
	}

	json_open(&x->body, NULL, '{');
	json_open(&x->body, "modules", '[');
	for (size_t first = 0, end = 1; first < uploads.count; end++) {
		if (end < uploads.count &&
		    bytes_equal(uploads.items[first].id, uploads.items[end].id))
			continue;
		write_module(&x->body, &uploads.items[first], end - first);
		first = end;
	}
	json_close(&x->body, "]");
	if (has_more && uploads.count)
		json_hex(&x->body, "next", array_last(&uploads)->id);
	json_close(&x->body, "}");
}

int listing_answer(struct exchange *x, struct symd_error *err)
{
	const char *after = exchange_argument(x, "after"), *text = exchange_argument(x, "limit");
	char *end = NULL;
	long limit = text ? strtol(text, &end, 10) : MAX_PAGE_MODULES;
	if (limit < 1 || (end && *end))
		return fail(err, EINVAL, "limit must be a positive number");
	int r = begin_query(x, after && *after ? after : NULL, (size_t)MIN(limit, MAX_PAGE_MODULES),
			    err);
	if (r == 0)
		exchange_submit(x, objects_pool(x->server->globals), list, reply_with_body);
	return r;
}

/* ---- Withdrawing ---- */

static void withdraw(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	const struct module_query *query = x->state;
	SCOPED(upload_view) view = {.objects = {.globals = x->server->globals, .err = &x->refusal},
				    .tenant = x->user->tenant};
	AUTO_FREE upload_array removed = {0};
	if (catalog_remove(&view.objects, view.tenant, query->build_id, &removed) < 0)
		return;
	copies_delete(&view, query->build_id);
	if (removed.count)
		write_module(&x->body, removed.items, removed.count);
	else
		error_set(&x->refusal, ENOENT,
			  "the tenant has uploaded no file with this build id");
}

static void end_withdrawal(struct exchange *x)
{
	reply_once_noticed(x, reply_with_body);
}

int withdrawal_answer(struct exchange *x, struct symd_error *err)
{
	int r = begin_query(x, x->arguments[0], 0, err);
	if (r == 0)
		exchange_submit(x, POOL_UPLOAD, withdraw, end_withdrawal);
	return r;
}
