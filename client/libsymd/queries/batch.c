#include "libsymd/queries/batch.h"

struct batch batch_begin(struct symd *symd, struct symd_result *result)
{
	result_reset(result);
	symd->batch_serial++;
	return (struct batch){symd, result, client_deadline(symd)};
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
	module->batch_position = (uint32_t)batch->result->modules.count;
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
		int r = i && addresses[i].module == addresses[i - 1].module
				? 0
				: batch_add(batch, client_module_of(addresses[i].module), err);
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
	if (r < 0 || (unprepared && (r = prepare_all(batch, parts, batch->deadline_ms, err)) < 0))
		return r;

	ARRAY_FOREACH(module, &batch->result->modules)
		if (!module_lend(*module, batch->result))
			return fail_memory(err, "holding a module's index");
	return 0;
}

/* ---- Over the socket ---- */

static bool piece_allocate(struct piece *piece, size_t count, size_t module_count,
			   struct arena *arena)
{
	Symd__Addresses *columns = &piece->addresses;
	*columns = (Symd__Addresses)SYMD__ADDRESSES__INIT;
	columns->build_ids = arena_array(arena, module_count, sizeof(*columns->build_ids));
	columns->addresses = arena_array(arena, count, sizeof(*columns->addresses));
	columns->modules = arena_array(arena, count, sizeof(*columns->modules));
	columns->flags.data = arena_alloc(arena, count);
	piece->modules = arena_array(arena, module_count, sizeof(struct client_module *));
	return columns->build_ids && columns->addresses && columns->modules &&
	       columns->flags.data && piece->modules;
}

/* `places` has an entry for each module of the batch: where it was last put in a piece. */
static void piece_fill(struct piece *piece, const struct symd_address *addresses, size_t count,
		       uint32_t *places)
{
	Symd__Addresses *columns = &piece->addresses;
	uint32_t all_flags = 0;
	for (size_t i = 0; i < count; i++) {
		struct client_module *module = client_module_of(addresses[i].module);
		uint32_t *place = &places[module->batch_position];
		if (UNLIKELY(*place >= columns->n_build_ids || piece->modules[*place] != module)) {
			*place = (uint32_t)columns->n_build_ids++;
			piece->modules[*place] = module;
			columns->build_ids[*place] = bytes_to_wire(module->build_id);
		}
		columns->addresses[i] = addresses[i].address;
		columns->modules[i] = *place;
		columns->flags.data[i] = (uint8_t)addresses[i].flags;
		all_flags |= addresses[i].flags;
	}
	columns->n_addresses = count;
	columns->n_modules = columns->n_build_ids > 1 ? count : 0;
	columns->flags.len = all_flags ? count : 0;
}

int batch_cut(struct batch *batch, const struct symd_address *addresses, size_t count, size_t size,
	      struct pieces *ret, struct symd_error *err)
{
	const struct greeting *limits = &batch->symd->connection.greeting;
	size_t module_count = batch->result->modules.count;
	size = MIN(size, limits->max_batch);
	if (module_count > limits->max_modules)
		size = MIN(size, limits->max_modules);

	struct arena *arena = &batch->result->arena;
	ret->count = (count + size - 1) / size;
	ret->calls = arena_array(arena, ret->count, sizeof(*ret->calls));
	ret->items = arena_array(arena, ret->count, sizeof(*ret->items));
	uint32_t *places = arena_calloc(arena, module_count, sizeof(*places));
	if (!ret->calls || !ret->items || !places)
		return fail_memory(err, "cutting a batch into requests");

	for (size_t i = 0; i < ret->count; i++) {
		struct piece *piece = &ret->items[i];
		piece->first = i * size;
		size_t length = MIN(size, count - piece->first);
		if (!piece_allocate(piece, length, MIN(length, module_count), arena))
			return fail_memory(err, "cutting a batch into requests");
		piece_fill(piece, addresses + piece->first, length, places);
	}
	return 0;
}

/* Forgets the replies that are worth asking for again, and says whether there were any. */
static bool forget_stale_replies(struct pieces *pieces)
{
	bool any = false;
	for (size_t i = 0; i < pieces->count; i++) {
		const struct piece *piece = &pieces->items[i];
		const Symd__Reply *reply = pieces->calls[i].reply;
		for (size_t m = 0; m < MIN(reply->n_modules, piece->addresses.n_build_ids); m++)
			if (module_was_lost(piece->modules[m], reply->modules[m])) {
				pieces->calls[i].reply = NULL;
				any = true;
			}
	}
	return any;
}

/* A request that spans modules goes to any replica, which may have yet to fetch them. */
static bool forget_pending_replies(const struct batch *batch, struct pieces *pieces)
{
	if (!batch->symd->connection.server || monotonic_ms() >= batch->deadline_ms)
		return false;
	bool any = false;
	for (struct call *call = pieces->calls; call < pieces->calls + pieces->count; call++)
		for (size_t m = 0; call->reply && m < call->reply->n_modules; m++)
			if (call->reply->modules[m]->status == SYMD__STATUS__STATUS_PENDING) {
				call->reply = NULL;
				any = true;
			}
	return any;
}

static int call_all(struct batch *batch, struct pieces *pieces, struct symd_error *err)
{
	int r;
	do {
		uint32_t wait_ms = client_wait_ms(batch->deadline_ms);
		for (size_t i = 0; i < pieces->count; i++)
			pieces->calls[i].request.timeout_ms = wait_ms;
		r = connection_call(&batch->symd->connection, pieces->calls, pieces->count,
				    &batch->result->arena, err);
	} while (r == 0 && forget_pending_replies(batch, pieces));
	return r;
}

int batch_call(struct batch *batch, struct pieces *pieces, uint32_t parts, struct symd_error *err)
{
	int r = call_all(batch, pieces, err);
	if (r < 0 || !forget_stale_replies(pieces))
		return r;
	r = batch_prepare(batch, parts, err);
	return r < 0 ? r : call_all(batch, pieces, err);
}
