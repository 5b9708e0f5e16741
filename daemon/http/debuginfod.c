#include "daemon/http/reply.h"
#include "daemon/http/uploads.h"
#include "daemon/requests/json_reader.h"
#include "daemon/uploads/copies.h"

struct file_request {
	struct bytes build_id;
	bool wants_binary;
	int fd;
	uint64_t size;
};

/* Higher for a file that serves better, and 0 for one that does not serve. */
static unsigned rank_of_kind(enum file_kind kind, bool wants_binary)
{
	static const unsigned ranks[FILE_KIND_COUNT][2] = {
		[FILE_UNSTRIPPED] = {2, 1}, [FILE_BINARY] = {0, 1}, [FILE_DEBUG] = {2, 0},
		[FILE_SYMBOLS] = {1, 0},    [FILE_DWZ] = {2, 0},
	};
	return ranks[kind][wants_binary];
}

/* The newest of the best that match `code`, or NULL. */
static const struct upload *choose(const upload_array *uploads, const struct code_fingerprint *code,
				   bool wants_binary)
{
	const struct upload *best = NULL;
	ARRAY_FOREACH(upload, uploads)
		if (code_matches(code, &upload->code) &&
		    rank_of_kind(upload->kind, wants_binary) >=
			    (best ? rank_of_kind(best->kind, wants_binary) : 1))
			best = upload;
	return best;
}

/* Returns a descriptor. The tenant's own files decide which code is meant, and come first. */
static int open_best(struct upload_view *view, struct file_request *query)
{
	struct code_fingerprint code = {0};
	const char *const tenants[] = {view->tenant, COMMON_TENANT};
	for (size_t i = 0; i < (*view->tenant ? COUNT_OF(tenants) : 1); i++) {
		AUTO_FREE upload_array uploads = {0};
		int r = catalog_find(&view->objects, tenants[i], query->build_id, &uploads);
		if (r < 0)
			return r;
		if (!code_is_known(&code) && !uploads_agree(uploads.items, uploads.count, &code))
			return fail(view->objects.err, ENOTUNIQ,
				    "several uploads with different code have this build id");
		const struct upload *best = choose(&uploads, &code, query->wants_binary);
		if (best) {
			query->size = best->object.size;
			return copies_open(view, best);
		}
	}
	return fail(view->objects.err, ENOENT, "no such file was uploaded");
}

static void open_file(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	struct file_request *query = x->state;
	SCOPED(upload_view) view = {.objects = {.globals = x->server->globals, .err = &x->refusal},
				    .tenant = x->user->tenant};
	query->fd = open_best(&view, query);
}

static void send_file(struct exchange *x)
{
	struct file_request *query = x->state;
	struct globals *globals = x->server->globals;
	if (query->fd < 0)
		reply_with_error(x, &x->refusal);
	else
		reply_with_file(x, MOVE_FD(query->fd), query->size);
	if (globals->cache_bytes > globals->cache_budget)
		sweeper_sweep(x->server->dispatcher->sweeper);
}

int debuginfod_answer(struct exchange *x, struct symd_error *err)
{
	struct file_request *query = arena_alloc(&x->arena, sizeof(*query));
	if (!query)
		return fail_memory(err, "accepting a request");
	*query = (struct file_request){.wants_binary = strcmp(x->label, "executable") == 0,
				       .fd = -1};
	x->state = query;
	int r = exchange_admit(x, err);
	if (r == 0)
		r = parse_build_id(x->arguments[0], &x->arena, &query->build_id, err);
	if (r == 0)
		exchange_submit(x, objects_pool(x->server->globals), open_file, send_file);
	return r;
}

void debuginfod_end(struct exchange *x)
{
	struct file_request *query = x->state;
	if (query && query->fd >= 0)
		close(query->fd);
}
