#include "daemon/requests/handlers.h"

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__EvictRequest *request = call->request->evict;
	if (request->shared && !user_is_administrator(call->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may evict shared parts");
	call->pool = call->daemon->pools[POOL_LANES + LANE_DISK];
	return check_build_id(bytes_from_wire(request->build_id), err);
}

static int remove_parts(struct call *call, uid_t owner, struct symd_error *err)
{
	SCOPED(buffer) path = {0};
	store_module_path(&call->daemon->commons, owner,
			  bytes_from_wire(call->request->evict->build_id), &path);
	return path.failed ? fail_memory(err, "evicting a module")
			   : store_remove_folder(buffer_text(&path), err);
}

static int answer(struct call *call, struct symd_error *err)
{
	int r = remove_parts(call, call->user->uid, err);
	if (r == 0 && call->request->evict->shared)
		r = remove_parts(call, SHARED_OWNER, err);
	if (r < 0)
		return r;
	return reply_body_new(call, &symd__evict_reply__descriptor) ? 0 : fail_reply_memory(err);
}

/* The disk goes first, or a request in between would open the parts again. */
static void conclude(struct call *call)
{
	const Symd__EvictRequest *request = call->request->evict;
	struct user *user;
	LIST_FOREACH(user, &call->daemon->users.list, link) {
		struct module *module = module_find(user, bytes_from_wire(request->build_id));
		if (module && user == call->user)
			module_forget(module);
		else if (module && request->shared)
			slots_drop_shared(module);
	}
	janitor_sweep(call->daemon);
}

const struct handler evict_handler = {
	.body = SYMD__REQUEST__BODY_EVICT,
	.prepare = prepare,
	.answer = answer,
	.conclude = conclude,
};
