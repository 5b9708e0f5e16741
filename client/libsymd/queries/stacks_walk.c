#include "libsymd/queries/stacks.h"

#include "unwind/lockstep.h"

/* Most walks meet no more mappings than this, and so many are found fastest by a scan. */
#define FIRST_MAPPINGS 8

static enum mapping_kind kind_of(const struct symd_mapping *mapping)
{
	if (mapping->module)
		return MAPPING_DEFERRED;
	return mapping->problem ? MAPPING_UNAVAILABLE : MAPPING_ANONYMOUS;
}

/* Preparing a module can drop a part that a view has borrowed in an earlier call. */
static bool hold_views(struct stacks_query *q)
{
	for (size_t i = 0; i < q->space_count && !q->holds_views; i++) {
		const struct space_view *view = &q->spaces[i]->view;
		for (size_t m = 0; m < view->code.mapping_count; m++)
			if (view->met[m]->module &&
			    !module_lend(client_module_of(view->met[m]->module),
					 q->query.batch->result))
				return false;
	}
	q->holds_views = true;
	return true;
}

static int attach(struct symd_space *space, const struct symd_mapping *mapping,
		  struct code_mapping *code, struct symd_error *err)
{
	struct batch *batch = space->query->query.batch;
	struct client_module *module = client_module_of(mapping->module);
	if (!module_is_prepared(module, PART_BIT(PART_UNWIND))) {
		if (!hold_views(space->query))
			return fail_memory(err, "holding a module's index");
		int r = module_prepare(module, PART_BIT(PART_UNWIND), batch->deadline_ms, err);
		if (r < 0)
			return r;
	}
	if (!module_lend(module, batch->result))
		return fail_memory(err, "holding a module's index");

	struct space_view *view = &space->view;
	if (module->recheck_ms && (!view->recheck_ms || module->recheck_ms < view->recheck_ms))
		view->recheck_ms = module->recheck_ms;

	uint64_t elf_addr = mapping_elf_addr(mapping);
	if (client_maps(batch->symd))
		code_mapping_attach(code, space->arch, mapping->module, elf_addr);
	else if (mapping->module->segment_count && elf_addr == SYMD_NO_ADDRESS)
		code->kind = MAPPING_UNAVAILABLE;
	return 0;
}

/* The old arrays stay in the arena, since the walk may point into them. */
static bool make_room(struct space_view *view)
{
	size_t count = view->code.mapping_count;
	if (count < view->capacity)
		return true;

	size_t capacity = MAX(2 * count, FIRST_MAPPINGS);
	struct code_mapping *mappings = arena_array(&view->arena, capacity, sizeof(*mappings));
	const struct symd_mapping **met =
		arena_array(&view->arena, capacity, sizeof(struct symd_mapping *));
	if (!mappings || !met)
		return false;
	for (size_t i = 0; i < count; i++) {
		mappings[i] = view->mappings[i];
		met[i] = view->met[i];
	}
	view->code.mappings = view->mappings = mappings;
	view->met = met;
	view->capacity = capacity;
	return true;
}

/* Gives the mapping the next index. */
static int meet(struct symd_space *space, const struct symd_mapping *mapping,
		struct symd_error *err)
{
	struct space_view *view = &space->view;
	struct code_mapping code = {
		.start = mapping->start, .end = mapping->end, .kind = kind_of(mapping)};
	int r = mapping->module ? attach(space, mapping, &code, err) : 0;
	if (r < 0)
		return r;
	if (!make_room(view))
		return fail_memory(err, "unwinding");
	view->mappings[view->code.mapping_count] = code;
	view->met[view->code.mapping_count++] = space_hand_out(space, mapping);
	return 0;
}

static uint32_t find_mapping(void *context, uint64_t runtime_addr)
{
	struct symd_space *space = context;
	struct space_view *view = &space->view;
	struct stacks_query *q = space->query;
	size_t count = view->code.mapping_count;
	for (size_t i = 0; i < MIN(count, FIRST_MAPPINGS); i++)
		if (runtime_addr - view->mappings[i].start <
		    view->mappings[i].end - view->mappings[i].start)
			return (uint32_t)i;

	const struct shared_mapping *shared = mapping_tree_from(&space->code, runtime_addr);
	if (!shared || runtime_addr < shared->api.start || q->failure)
		return NO_MAPPING;
	if (count < FIRST_MAPPINGS) {
		q->failure = meet(space, &shared->api, q->err);
		return q->failure ? NO_MAPPING : (uint32_t)count;
	}

	uint64_t *index = int_map_at(&view->later_indexes, shared->api.end);
	if (index && *index)
		return (uint32_t)*index;
	q->failure = index ? meet(space, &shared->api, q->err) : fail_memory(q->err, "unwinding");
	if (!index || q->failure)
		return NO_MAPPING;
	*index = count;
	return (uint32_t)count;
}

static const struct symd_rule *find_jit_rule(void *context, uint64_t runtime_addr)
{
	const struct symd_space *space = context;
	const struct symd_rule *rule =
		space->jit ? space->jit_calls->rule(space->jit, runtime_addr) : NULL;
	return rule && rule->machine == space->arch->machine ? rule : NULL;
}

static bool view_still_holds(const struct symd_space *space)
{
	const struct space_view *view = &space->view;
	return view->is_current && view->epoch == space->symd->epoch &&
	       view->has_parts == client_maps(space->symd) && !recheck_is_due(view->recheck_ms);
}

/* Its new serial leaves behind all that the memo has of the old view. */
static void start_view(struct symd_space *space)
{
	struct space_view *view = &space->view;
	arena_reset(&view->arena);
	int_map_clear(&view->later_indexes);
	*view = (struct space_view){
		.code = {.arch = space->arch,
			 .find_mapping = find_mapping,
			 .code_end = mapping_tree_end(&space->code),
			 .find_rule = stacks_find_rule,
			 .find_jit_rule = find_jit_rule,
			 .context = space,
			 .serial = ++space->symd->view_count},
		.is_current = true,
		.has_parts = client_maps(space->symd),
		.epoch = space->symd->epoch,
		.arena = view->arena,
	};
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *walked)
{
	struct stacks_query *q = context;
	struct symd_stack_frame *frames =
		arena_alloc(query_arena(&q->query), walked->frame_count * sizeof(*frames));
	if (!frames || q->failure)
		return false;

	const struct symd_mapping **met = q->samples[sample].space->view.met;
	for (size_t i = 0; i < walked->frame_count; i++) {
		const struct indexed_frame *frame = &walked->frames[i];
		frames[i] = (struct symd_stack_frame){
			.pc = frame->pc,
			.mapping = frame->mapping == NO_MAPPING ? NULL : met[frame->mapping],
			.found_by = frame->found_by,
			.flags = frame->is_return_address * SYMD_RETURN_ADDRESS,
		};
	}
	q->stacks[sample] = (struct symd_stack){
		.frames = frames, .frame_count = walked->frame_count, .stop = walked->stop};
	return true;
}

static int walk_samples(struct stacks_query *q, struct symd_error *err)
{
	struct arena *arena = query_arena(&q->query);
	struct code_sample *samples = arena_array(arena, q->query.item_count, sizeof(*samples));
	if (!samples)
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < q->query.item_count; i++) {
		const struct symd_sample *given = &q->samples[i];
		samples[i] = (struct code_sample){.space = &given->space->view.code,
						  .registers = given->registers,
						  .memory = given->memory};
	}
	int r = client_maps(q->query.batch->symd) ? 0 : stacks_fetch_rules(q, samples, err);
	if (r < 0)
		return r;

	struct stack_batch batch = {
		.samples = samples,
		.sample_count = q->query.item_count,
		.frame_limit = q->frame_limit,
		.sink = take_stack,
		.context = q,
		.memo = q->query.batch->symd->shortcut_memo,
	};
	bool walked = lockstep_walk(&batch, arena);
	if (q->failure)
		return q->failure;
	return walked ? 0 : fail_memory(err, "unwinding");
}

int stacks_walk(struct query *query, struct symd_error *err)
{
	struct stacks_query *q = CONTAINER_OF(query, struct stacks_query, query);
	struct symd *symd = query->batch->symd;
	if (!symd->shortcut_memo && !(symd->shortcut_memo = shortcut_memo_new()))
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < q->space_count; i++) {
		q->spaces[i]->query = q;
		if (!view_still_holds(q->spaces[i]))
			start_view(q->spaces[i]);
	}

	int r = walk_samples(q, err);
	/* The client stops mapping if the daemon's parts turn out to be of another format. */
	if (r == 0 && q->fetched.missed)
		r = walk_samples(q, err);

	rule_cache_clear(&q->fetched);
	return r;
}
