#include "libsymd/queries/query.h"

/* In addresses. The processor's own prefetching stops at the end of each page. */
#define PREFETCH_DISTANCE 128

struct batch batch_begin_one(struct symd_module *module, struct symd_result *result)
{
	struct client_module *only = client_module_of(module);
	result_reset(result);
	only->symd->batch_serial++;
	return (struct batch){.symd = only->symd,
			      .result = result,
			      .deadline_ms = NO_DEADLINE,
			      .only_module = only};
}

void batch_forget_modules(struct batch *batch)
{
	batch->result->modules.count = 0;
	batch->symd->batch_serial++;
}

int batch_add_new(struct batch *batch, struct client_module *module, struct symd_error *err)
{
	if (!module || module->symd != batch->symd)
		return fail(err, EINVAL, "an address has no module, or one of another client");
	if (!array_push(&batch->result->modules, module))
		return fail_memory(err, "listing a batch's modules");
	module->batch_serial = batch->symd->batch_serial;
	return 0;
}

int batch_add_addresses(struct batch *batch, const struct symd_address *addresses, size_t count,
			uint32_t *ret_flags, struct symd_error *err)
{
	uint32_t of_any = 0, of_all = UINT32_MAX;
	for (size_t i = 0; i < count; i++) {
		PREFETCH(addresses + MIN(i + PREFETCH_DISTANCE, count));
		int r = batch_add(batch, client_module_of(addresses[i].module), err);
		if (r < 0)
			return r;
		of_any |= addresses[i].flags;
		of_all &= addresses[i].flags;
	}
	if (of_any & ~(uint32_t)ALL_ADDRESS_FLAGS)
		return fail(err, EINVAL, "unknown address flags in %#x", of_any);
	*ret_flags = of_all & of_any;
	return 0;
}

static int prepare_all(struct batch *batch, uint32_t parts, uint64_t deadline_ms,
		       struct symd_error *err)
{
	ARRAY_FOREACH(module, &batch->result->modules) {
		int r = module_prepare(*module, parts, deadline_ms, err);
		if (r < 0)
			return r;
	}
	return 0;
}

int batch_prepare(struct batch *batch, uint32_t parts, struct symd_error *err)
{
	size_t unprepared = 0;
	ARRAY_FOREACH(module, &batch->result->modules)
		unprepared += !module_is_prepared(*module, parts);

	/* Start every build before waiting for any. */
	int r = unprepared > 1 ? prepare_all(batch, parts, 0, err) : 0;
	if (r == 0 && unprepared)
		r = prepare_all(batch, parts, batch->deadline_ms, err);
	if (r < 0)
		return r;

	ARRAY_FOREACH(module, &batch->result->modules)
		if (!module_lend(*module, batch->result))
			return fail_memory(err, "holding a module's index");
	return 0;
}
