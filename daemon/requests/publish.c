#include "daemon/cache/bucket.h"
#include "daemon/cache/published.h"
#include "daemon/requests/handlers.h"

#define ALL_KINDS (PART_BIT(PART_KIND_COUNT) - 1)

static bool goes_to_bucket(const struct call *call)
{
	return call->daemon->commons.config->bucket && !call->request->publish->local;
}

static int prepare(struct call *call, struct symd_error *err)
{
	if (!user_is_administrator(call->user))
		return fail(err, EPERM,
			    "only root and the daemon's own user may publish through it");
	call->pool = call->daemon->pools[POOL_LANES + LANE_BUCKET];
	return call_need(call, &call->request->publish->build_id, 1, ALL_KINDS, err);
}

static int check_complete(const struct part *part, struct symd_error *err)
{
	struct cursor c = part_wanted(part);
	struct wanted wanted;
	if (!wanted_decode(&c, &wanted))
		return 0;
	return fail(err, ENODATA, "its %s%s%s is missing", file_role_name(wanted.role),
		    *wanted.name ? " " : "", wanted.name);
}

static int check_parts(const struct need *need, bool allow_incomplete, struct symd_error *err)
{
	if (need->index.status != SYMD_OK)
		return fail(err, ENOENT, "%s",
			    need->index.reason ? need->index.reason : "it has no index");

	int r = 0;
	for (enum part_kind kind = 0; r == 0 && kind < PART_KIND_COUNT; kind++) {
		if (!need->stored[kind])
			return fail(err, EIO, "its %s could not be built", part_kind_name(kind));
		if (!allow_incomplete)
			r = check_complete(need->stored[kind]->part, err);
	}
	return r;
}

static void describe(struct call *call, Symd__PublishReply *reply)
{
	const struct config *config = call->daemon->commons.config;
	reply->location = text_to_wire(goes_to_bucket(call) ? config->bucket : config->state_dir);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		reply->size += call->needs[0].stored[kind]->part->header->size;
	tally_add(&call->daemon->commons, TALLY_MODULES_PUBLISHED, 1);
}

static int answer(struct call *call, struct symd_error *err)
{
	const struct need *need = &call->needs[0];
	Symd__PublishReply *reply = reply_body_new(call, &symd__publish_reply__descriptor);
	if (!reply)
		return fail_reply_memory(err);
	if (need->index.status == SYMD_PENDING)
		return 0;

	int r = check_parts(need, call->request->publish->allow_incomplete, err);
	if (r == 0)
		r = (goes_to_bucket(call) ? bucket_publish : published_store)(
			&call->daemon->commons, need->stored, PART_KIND_COUNT, err);
	if (r == 0)
		describe(call, reply);
	return r;
}

static void conclude(struct call *call)
{
	struct user *user;
	LIST_FOREACH(user, &call->daemon->users.list, link) {
		struct module *module =
			module_find(user, bytes_from_wire(call->request->publish->build_id));
		if (module && user != call->user)
			slots_note_news(module);
	}
}

const struct handler publish_handler = {
	.body = SYMD__REQUEST__BODY_PUBLISH,
	.prepare = prepare,
	.answer = answer,
	.conclude = conclude,
};
