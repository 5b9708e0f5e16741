#include "daemon/cache/bucket.h"
#include "daemon/cache/published.h"
#include "daemon/modules/update.h"
#include "daemon/requests/request.h"

#define ALL_KINDS (PART_BIT(PART_KIND_COUNT) - 1)

static int prepare(struct request *request, struct symd_error *err)
{
	if (!user_is_administrator(request->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may publish through it");
	request->pool = POOL_BUCKET;
	return request_use_modules(request, &request->message->publish->build_id, 1, ALL_KINDS,
				   err);
}

static int check_parts(const struct module_view *view, bool allow_incomplete,
		       struct symd_error *err)
{
	if (view->ready.status != SYMD_OK)
		return fail(err, ENOENT, "%s",
			    view->ready.reason ? view->ready.reason : "it has no index");

	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		if (!view->stored[kind])
			return fail(err, EIO, "its %s could not be built", part_kind_name(kind));
		struct cursor c = part_wanted(view->stored[kind]->part);
		struct wanted wanted;
		if (!allow_incomplete && wanted_decode(&c, &wanted))
			return fail(err, ENODATA, "its %s%s%s is missing",
				    file_role_name(wanted.role), *wanted.name ? " " : "",
				    wanted.name);
	}
	return 0;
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
	if (r == 0 && to_bucket)
		r = bucket_publish(request->globals, view->stored, PART_KIND_COUNT, err);
	else if (r == 0)
		r = published_store(request->globals, view->stored, PART_KIND_COUNT, err);
	if (r < 0)
		return r;

	reply->location = text_to_wire(to_bucket ? config->bucket : config->state_dir);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		reply->size += view->stored[kind]->part->header->size;
	counter_add(request->globals, COUNTER_MODULES_PUBLISHED, 1);
	return 0;
}

static void conclude(struct request *request)
{
	struct user *user;
	LIST_FOREACH(user, &request->user->users->list, link) {
		struct module *module =
			module_find(user, bytes_from_wire(request->message->publish->build_id));
		if (module && user != request->user)
			update_request(module);
	}
}

const struct handler publish_handler = {
	.prepare = prepare,
	.answer = answer,
	.conclude = conclude,
};
