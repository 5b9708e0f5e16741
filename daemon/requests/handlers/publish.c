/* `publish`, and `withdraw`, which undoes it. */
#include <dirent.h>

#include "daemon/cache/bucket.h"
#include "daemon/cache/disk/aliases.h"
#include "daemon/cache/disk/published.h"
#include "daemon/modules/update.h"
#include "daemon/requests/request.h"

static int purge_owner(const struct config *config, owner_id owner, struct bytes build_id,
		       struct symd_error *err)
{
	SCOPED(buffer) root = {0};
	SCOPED(buffer) module = {0};
	store_module_path(config, owner, (struct bytes){0}, &root);
	store_module_path(config, owner, build_id, &module);
	if (root.failed || module.failed)
		return fail_memory(err, "evicting a module");
	int r = store_remove_folder(buffer_text(&module), err);
	return r < 0 ? r : aliases_remove(buffer_text(&root), build_id, err);
}

/* Deletes all owners' cached parts, once no shared one is being downloaded or built. */
static int purge_cache(struct globals *globals, struct bytes build_id, struct symd_error *err)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		AUTO_CLOSE int lock = -1;
		struct part_key key = {.owner = SHARED_OWNER, .build_id = build_id, .kind = kind};
		int r = store_lock(globals, &key, true, &lock, err);
		if (r < 0)
			return r;
	}

	SCOPED(buffer) path = {0};
	DIR *root = opendir(store_root_path(globals, "", &path));
	if (!root)
		return errno == ENOENT || errno == ENOTDIR
			       ? 0
			       : fail_errno(err, "cannot read %s", buffer_text(&path));
	int r = 0;
	owner_id owner;
	for (struct dirent *entry; r == 0 && (entry = readdir(root));)
		if (store_parse_owner(entry->d_name, &owner))
			r = purge_owner(globals->config, owner, build_id, err);
	closedir(root);
	return r;
}

/* The disk goes first, or a request in between would open the parts again. */
static void forget_for_all(struct request *request, struct bytes build_id)
{
	struct user *user;
	LIST_FOREACH(user, &request->user->users->list, link)
		modules_visit(user, build_id, module_forget);
	sweeper_sweep(request->dispatcher->sweeper);
}

/* ---- Publishing ---- */

static int prepare(struct request *request, struct symd_error *err)
{
	if (!user_is_administrator(request->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may publish through it");
	request->pool = POOL_BUCKET;
	return request_use_modules(request, &request->message->publish->build_id, 1,
				   PUBLISHED_PARTS, err);
}

static int check_whole(const struct part *part, bool has_breakpad, struct symd_error *err)
{
	if (part_is_damaged(part)) {
		struct bytes notes = part_notes(part);
		const uint8_t *end = notes.size ? memchr(notes.data, '\n', notes.size) : NULL;
		return fail(err, EUCLEAN, "its %s came of a damaged file: %.*s",
			    part_kind_name(part->header->kind), end ? (int)(end - notes.data) : 0,
			    end ? (const char *)notes.data : "");
	}

	/* A package is wanted only as one way to have the .dwo files, which are named after it. */
	struct cursor c = part_wanted(part);
	struct wanted wanted, next;
	if (!wanted_decode(&c, &wanted) || (has_breakpad && wanted.role <= ROLE_DEBUG))
		return 0;
	if (wanted.role == ROLE_DWP && wanted_decode(&c, &next))
		wanted = next;
	return fail(err, ENODATA, "its %s%s%s is missing", file_role_name(wanted.role),
		    *wanted.name ? " " : "", wanted.name);
}

/* A symbol file stands in for the binary and for its debug file. */
static bool uses_breakpad(const struct module_view *view)
{
	for (enum part_kind kind = PART_LINES; kind <= PART_UNWIND; kind++)
		if (view->stored[kind] &&
		    (view->stored[kind]->part->header->inputs & BREAKPAD_INPUTS))
			return true;
	return false;
}

static int check_parts(const struct module_view *view, bool allow_incomplete,
		       struct symd_error *err)
{
	if (view->ready.status != SYMD_OK)
		return fail(err, ENOENT, "%s",
			    view->ready.reason ? view->ready.reason : "it has no index");

	for (uint32_t kinds = PUBLISHED_PARTS; kinds; kinds &= kinds - 1) {
		enum part_kind kind = trailing_zeros(kinds);
		if (!view->stored[kind])
			return fail(err, EIO, "its %s could not be built", part_kind_name(kind));
		int r = allow_incomplete
				? 0
				: check_whole(view->stored[kind]->part, uses_breakpad(view), err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The old parts go from everywhere else only once the new ones are safe. */
static int store(struct request *request, bool to_bucket, struct symd_error *err)
{
	struct globals *globals = request->globals;
	struct stored_part *parts[PART_KIND_COUNT];
	size_t count = 0;
	for (uint32_t kinds = PUBLISHED_PARTS; kinds; kinds &= kinds - 1)
		parts[count++] = request->views[0].stored[trailing_zeros(kinds)];
	struct bytes build_id = parts[0]->part->build_id;
	bool replace = request->message->staged;
	int r = (to_bucket ? bucket_publish : published_store)(globals, parts, count, replace, err);
	if (r < 0 || !replace ||
	    (to_bucket && (r = published_withdraw(globals, build_id, err)) < 0))
		return r;
	return purge_cache(globals, build_id, err);
}

static int answer(struct request *request, struct symd_error *err)
{
	const struct module_view *view = &request->views[0];
	Symd__PublishReply *reply = request->reply.publish;
	if (view->ready.status == SYMD_PENDING)
		return 0;

	const struct config *config = request->globals->config;
	bool to_bucket = config->bucket && !request->message->publish->local;
	int r = check_parts(view, request->message->publish->allow_incomplete, err);
	if (r < 0 || (r = store(request, to_bucket, err)) < 0)
		return r;

	reply->location = text_to_wire(to_bucket ? config->bucket : config->state_dir);
	reply->replaced = request->message->staged;
	for (uint32_t kinds = PUBLISHED_PARTS; kinds; kinds &= kinds - 1)
		reply->size += view->stored[trailing_zeros(kinds)]->part->header->size;
	counter_add(request->globals, COUNTER_MODULES_PUBLISHED, 1);
	return 0;
}

static void conclude(struct request *request)
{
	struct bytes build_id = request->views[0].module->build_id;
	if (request->views[0].ready.status == SYMD_PENDING)
		return;
	if (request->message->staged) {
		forget_for_all(request, build_id);
		return;
	}

	struct user *user;
	LIST_FOREACH(user, &request->user->users->list, link)
		modules_visit(user, build_id, update_demand);
}

const struct handler publish_handler = {
	.prepare = prepare,
	.answer = answer,
	.conclude = conclude,
};

/* ---- Withdrawing ---- */

/* The build id. A module's key also gives its code, and then no other code is withdrawn. */
static struct bytes withdrawn_id(const struct request *request, struct code_fingerprint *ret_code)
{
	return module_key_split(bytes_from_wire(request->message->withdraw->build_id), ret_code);
}

static int prepare_withdrawal(struct request *request, struct symd_error *err)
{
	if (!user_is_administrator(request->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may withdraw through it");
	request->pool = POOL_BUCKET;
	return check_build_id(withdrawn_id(request, &(struct code_fingerprint){0}), err);
}

static int answer_withdrawal(struct request *request, struct symd_error *err)
{
	struct globals *globals = request->globals;
	const struct config *config = globals->config;
	const Symd__WithdrawRequest *args = request->message->withdraw;
	struct code_fingerprint code;
	struct bytes build_id = withdrawn_id(request, &code);
	struct variant local = published_find(globals, &(struct part_key){.build_id = build_id});
	int r = published_check_code(&local.code, &code, err);
	if (r < 0)
		return r;

	int in_bucket =
		config->bucket && !args->local ? bucket_withdraw(globals, build_id, &code, err) : 0;
	if (in_bucket < 0)
		return in_bucket;
	int on_disk = published_withdraw(globals, build_id, err);
	if (on_disk < 0)
		return on_disk;
	if (in_bucket || on_disk)
		request->reply.withdraw->location =
			text_to_wire(in_bucket ? config->bucket : config->state_dir);
	/* Even if nothing was published: another daemon may have withdrawn it from the bucket. */
	return purge_cache(globals, build_id, err);
}

static void conclude_withdrawal(struct request *request)
{
	forget_for_all(request, withdrawn_id(request, &(struct code_fingerprint){0}));
}

const struct handler withdraw_handler = {
	.prepare = prepare_withdrawal,
	.answer = answer_withdrawal,
	.conclude = conclude_withdrawal,
};
