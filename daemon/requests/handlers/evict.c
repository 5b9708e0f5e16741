#include "daemon/requests/request.h"

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__EvictRequest *args = request->message->evict;
	if (args->shared && !user_is_administrator(request->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may evict shared parts");
	request->pool = POOL_DISK;
	return check_build_id(bytes_from_wire(args->build_id), err);
}

static int remove_parts(struct request *request, owner_id owner, struct symd_error *err)
{
	SCOPED(buffer) path = {0};
	store_module_path(request->globals->config, owner,
			  bytes_from_wire(request->message->evict->build_id), &path);
	return path.failed ? fail_memory(err, "evicting a module")
			   : store_remove_folder(buffer_text(&path), err);
}

static int answer(struct request *request, struct symd_error *err)
{
	int r = remove_parts(request, request->user->uid, err);
	if (r == 0 && request->message->evict->shared)
		r = remove_parts(request, SHARED_OWNER, err);
	return r;
}

/* The disk goes first, or a request in between would open the parts again. */
static void conclude(struct request *request)
{
	const Symd__EvictRequest *args = request->message->evict;
	struct user *user;
	LIST_FOREACH(user, &request->user->users->list, link) {
		if (user == request->user)
			modules_visit(user, bytes_from_wire(args->build_id), module_evict);
		else if (args->shared)
			modules_visit(user, bytes_from_wire(args->build_id), module_evict_shared);
	}
	sweeper_sweep(request->dispatcher->sweeper);
}

const struct handler evict_handler = {
	.prepare = prepare,
	.answer = answer,
	.conclude = conclude,
};
