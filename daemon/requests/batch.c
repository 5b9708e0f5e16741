#include "daemon/requests/batch.h"

#include "daemon/daemon.h"

static int check_column(const char *name, size_t length, size_t count, struct symd_error *err)
{
	if (length && length != count)
		return fail(err, EINVAL, "`%s` has %zu entries for %zu addresses", name, length,
			    count);
	return 0;
}

static int check_entries(const Symd__Addresses *batch, struct symd_error *err)
{
	uint32_t last_module = 0, flags = 0;
	for (size_t i = 0; i < batch->n_modules; i++)
		last_module = MAX(last_module, batch->modules[i]);
	for (size_t i = 0; i < batch->flags.len; i++)
		flags |= batch->flags.data[i];

	if (batch->n_addresses && last_module >= batch->n_build_ids)
		return fail(err, EINVAL, "an address is in module %u, but there are %zu build ids",
			    last_module, batch->n_build_ids);
	if (flags & ~ALL_ADDRESS_FLAGS)
		return fail(err, EINVAL, "an address has the unknown flags 0x%x",
			    flags & ~ALL_ADDRESS_FLAGS);
	return 0;
}

int batch_prepare(struct call *call, const Symd__Addresses *batch, uint32_t kinds,
		  struct symd_error *err)
{
	if (!batch)
		return 0;
	size_t count = batch->n_addresses;
	if (count > MAX_BATCH)
		return fail(err, E2BIG, "%zu addresses are past the limit of %d in a request",
			    count, MAX_BATCH);

	int r = check_column("modules", batch->n_modules, count, err);
	if (r == 0)
		r = check_column("flags", batch->flags.len, count, err);
	if (r == 0)
		r = check_entries(batch, err);
	if (r < 0)
		return r;

	tally_add(&call->daemon->commons, TALLY_ADDRESSES, count);
	call_weigh(call, count);
	return call_need(call, batch->build_ids, batch->n_build_ids, kinds, err);
}

struct symd_address *batch_queries(struct call *call, const Symd__Addresses *batch)
{
	struct symd_address *queries =
		arena_array(&call->arena, batch_size(batch), sizeof(*queries));
	for (size_t i = 0; queries && i < batch_size(batch); i++)
		queries[i] = (struct symd_address){
			.module = &call->needs[batch->n_modules ? batch->modules[i] : 0].index,
			.address = batch->addresses[i],
			.flags = batch->flags.len ? batch->flags.data[i] : 0,
		};
	return queries;
}
