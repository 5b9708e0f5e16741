/* Having the daemon store a module's parts for good. */
#include "libsymd/modules/module.h"

#define ALL_FLAGS (SYMD_PUBLISH_LOCAL | SYMD_PUBLISH_INCOMPLETE)
#define ALL_PARTS (PART_BIT(PART_KIND_COUNT) - 1)

static int publish(struct client_module *module, uint32_t flags, struct arena *arena,
		   const Symd__Reply **ret, struct symd_error *err)
{
	struct load load = {.parts = ALL_PARTS, .deadline_ms = NO_DEADLINE, .arena = arena};
	int r = module_load(module, &load, err);
	if (r < 0)
		return r;

	Symd__PublishRequest request = SYMD__PUBLISH_REQUEST__INIT;
	request.build_id = bytes_to_wire(module->build_id);
	request.local = !!(flags & SYMD_PUBLISH_LOCAL);
	request.allow_incomplete = !!(flags & SYMD_PUBLISH_INCOMPLETE);
	struct client_call call = CALL(PUBLISH, .publish = &request, .timeout_ms = LONGEST_WAIT_MS);
	call.may_take_long = true;
	r = connection_call(&module->symd->connection, &call, 1, arena, err);
	if (r < 0)
		return fail_within(err, r, "cannot publish %s", module_name(module));
	*ret = call.reply;
	return call.reply->n_modules == 1 ? 0 : fail_reply(err, "publish");
}

int symd_module_publish(struct symd_module *handle, uint32_t flags, struct symd_result *result,
			const struct symd_publication **ret, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	if (flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown publish flags in %#x", flags);

	const Symd__Reply *reply;
	do {
		result_reset(result);
		int r = publish(module, flags, &result->arena, &reply, err);
		if (r < 0)
			return r;
	} while (reply->modules[0]->status == SYMD__STATUS__STATUS_PENDING);

	struct symd_publication *publication = arena_alloc(&result->arena, sizeof(*publication));
	const char *location = result_text(result, reply->publish->location);
	if (!publication || !location)
		return fail_memory(err, "publishing a module");
	*publication = (struct symd_publication){location, reply->publish->size};
	*ret = publication;
	return 0;
}
