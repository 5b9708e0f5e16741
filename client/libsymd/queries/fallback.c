#include "libsymd/queries/fallback.h"

/* An early answer can come before any `load` has told of the server's code. */
static int check_code(struct batch *batch, struct client_module *module, struct symd_error *err)
{
	if (!module->served.exists || module->served.server_has_symbols ||
	    module->index.status != SYMD_PENDING)
		return 0;
	SCOPED(arena) arena = {0};
	struct load load = {
		.parts = SYMD_PART_SYMBOLS, .deadline_ms = batch->deadline_ms, .arena = &arena};
	return module_load(module, &load, err);
}

int fallback_begin(struct fallback *fallback, struct batch *outer, size_t count,
		   struct symd_error *err)
{
	*fallback = (struct fallback){.outer = outer, .batch = *outer, .room = count};
	ARRAY_FOREACH(module, &outer->result->modules) {
		int r = check_code(outer, *module, err);
		if (r < 0)
			return r;
	}
	return 0;
}

static int give_problem(const struct client_module *module, struct arena *arena,
			const char **reason, struct symd_error *err)
{
	const char *problem = module->served.local_problem;
	if (problem && reason && !(*reason = arena_string(arena, problem, strlen(problem))))
		return fail_memory(err, "asking the local daemon");
	return 0;
}

int fallback_add(struct fallback *fallback, const struct symd_address *addresses, size_t position,
		 const char **reason, struct symd_error *err)
{
	struct arena *arena = &fallback->outer->result->arena;
	struct client_module *module = client_module_of(addresses[position].module);
	if (fallback->outer->has_guesses && !module->served.is_on_a_stack)
		return 0;
	struct symd_module *local;
	int r = module_open_local(module, &local, err);
	if (r < 0 || !local)
		return r < 0 ? r : give_problem(module, arena, reason, err);

	if (!fallback->count) {
		fallback->addresses = arena_array(arena, fallback->room, sizeof(*addresses));
		fallback->positions = arena_array(arena, fallback->room, sizeof(position));
	}
	if (!fallback->addresses || !fallback->positions)
		return fail_memory(err, "asking the local daemon");
	fallback->addresses[fallback->count] = address_for_daemon(addresses[position]);
	fallback->addresses[fallback->count].module = local;
	fallback->positions[fallback->count++] = position;
	return 0;
}

/* The two batches share the result's list of modules. */
struct batch *fallback_batch(struct fallback *fallback)
{
	fallback->batch.symd = fallback->outer->symd->local;
	batch_forget_modules(fallback->outer);
	batch_forget_modules(&fallback->batch);
	return &fallback->batch;
}
