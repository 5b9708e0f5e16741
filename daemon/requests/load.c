#include "daemon/modules/known_file.h"
#include "daemon/requests/describe.h"
#include "daemon/requests/handlers.h"

static int inspect_files(struct call *call, struct symd_error *err)
{
	static const Symd__File unnamed = SYMD__FILE__INIT;
	const Symd__LoadRequest *request = call->request->load;
	if (request->n_files > call->offer_count)
		return fail(err, EINVAL, "`files` has %zu entries for %zu descriptors",
			    request->n_files, call->offer_count);
	if (request->build_id.len == 0 && call->offer_count == 0)
		return fail(err, EINVAL, "`load` needs a build id or a descriptor");

	for (size_t i = 0; i < call->offer_count; i++) {
		const Symd__File *file = i < request->n_files ? request->files[i] : &unnamed;
		if ((uint32_t)file->role >= ROLE_COUNT)
			return fail(err, EINVAL, "there is no file role %d", (int)file->role);
		if (file->id.len > BUILD_ID_MAX_SIZE)
			return check_build_id(bytes_from_wire(file->id), err);

		/* The id of the module's own files goes without saying. */
		enum file_role role = (enum file_role)file->role;
		struct bytes id = role > ROLE_DEBUG ? bytes_from_wire(file->id) : (struct bytes){0};
		int r = offer_inspect(call->offers[i], role, id, bytes_from_wire(file->name), err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int check_files(const struct call *call, struct symd_error *err)
{
	for (size_t i = 0; i < call->offer_count; i++) {
		const struct offer *offer = call->offers[i];
		if (!offer->inspected)
			return CALL_NOT_YET;
		if (offer->problem < 0)
			return fail(err, -offer->problem, "%s: %s", offer->file.name,
				    file_problem(offer->problem));
	}
	return 0;
}

static int load_module(struct call *call, struct bytes build_id, uint32_t kinds,
		       struct symd_error *err)
{
	struct module *module;
	int r = module_pin(call->user, build_id, &module, err);
	if (r < 0)
		return r;

	for (size_t i = 0; r == 0 && i < call->offer_count; i++)
		r = module_offer(module, call->offers[i], err);
	slots_note_news(module);
	ProtobufCBinaryData id = bytes_to_wire(module->build_id);
	if (r == 0)
		r = call_need(call, &id, 1, kinds, err);
	module_unpin(module);
	return r;
}

static int give_up_waiting(struct call *call, struct symd_error *err)
{
	call->needs = arena_calloc(&call->arena, 1, sizeof(*call->needs));
	call->need_count = call->needs != NULL;
	return call->needs ? 0 : fail_reply_memory(err);
}

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__LoadRequest *request = call->request->load;
	uint32_t kinds;
	int r = part_kinds_from_wire(request->parts, request->n_parts, &kinds, err);
	if (r == 0 && !call->has_waited)
		r = inspect_files(call, err);
	/* This wait outlasts the deadline, so that no offered file is ever lost. */
	if (r == 0)
		r = check_files(call, err);
	if (r != 0)
		return r;

	struct bytes build_id = bytes_from_wire(request->build_id);
	r = build_id.size ? 1 : known_file_identify(call->offers[0], kinds, &build_id, err);
	if (r == 0)
		return call->expired ? give_up_waiting(call, err) : CALL_NOT_YET;
	return r < 0 ? r : load_module(call, build_id, kinds, err);
}

static int answer(struct call *call, struct symd_error *err)
{
	Symd__LoadReply *reply = reply_body_new(call, &symd__load_reply__descriptor);
	if (!reply)
		return fail_reply_memory(err);

	struct module *module = call->needs[0].module;
	if (!module)
		return 0;
	reply->build_id = bytes_to_wire(module->build_id);
	return describe_module(call, module, reply) ? 0 : fail_reply_memory(err);
}

const struct handler load_handler = {
	.body = SYMD__REQUEST__BODY_LOAD,
	.prepare = prepare,
	.answer = answer,
};
