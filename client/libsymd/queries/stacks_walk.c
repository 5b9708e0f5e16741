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

static int attach(struct space_walk *walk, const struct symd_mapping *mapping,
		  struct code_mapping *code, struct symd_error *err)
{
	struct batch *batch = walk->query->query.batch;
	struct client_module *module = client_module_of(mapping->module);
	int r = module_prepare(module, PART_BIT(PART_UNWIND), batch->deadline_ms, err);
	if (r < 0)
		return r;
	if (!module_lend(module, batch->result))
		return fail_memory(err, "holding a module's index");

	uint64_t elf_addr = mapping_elf_addr(mapping);
	if (client_maps(batch->symd))
		code_mapping_attach(code, walk->view.arch, mapping->module, elf_addr);
	else if (mapping->module->segment_count && elf_addr == SYMD_NO_ADDRESS)
		code->kind = MAPPING_UNAVAILABLE;
	return 0;
}

/* The old arrays stay in the arena, since the walk may point into them. */
static bool make_room(struct space_walk *walk)
{
	size_t count = walk->view.mapping_count;
	if (count < walk->capacity)
		return true;

	struct arena *arena = query_arena(&walk->query->query);
	size_t capacity = MAX(2 * count, FIRST_MAPPINGS);
	struct code_mapping *code = arena_array(arena, capacity, sizeof(*code));
	const struct symd_mapping **met =
		arena_array(arena, capacity, sizeof(struct symd_mapping *));
	if (!code || !met)
		return false;
	for (size_t i = 0; i < count; i++) {
		code[i] = walk->code[i];
		met[i] = walk->met[i];
	}
	walk->view.mappings = walk->code = code;
	walk->met = met;
	walk->capacity = capacity;
	return true;
}

/* Gives the mapping the next index. */
static int meet(struct space_walk *walk, const struct symd_mapping *mapping, struct symd_error *err)
{
	struct code_mapping code = {
		.start = mapping->start, .end = mapping->end, .kind = kind_of(mapping)};
	int r = mapping->module ? attach(walk, mapping, &code, err) : 0;
	if (r < 0)
		return r;
	if (!make_room(walk))
		return fail_memory(err, "unwinding");
	walk->code[walk->view.mapping_count] = code;
	walk->met[walk->view.mapping_count++] = space_hand_out(walk->space, mapping);
	return 0;
}

static uint32_t find_mapping(void *context, uint64_t runtime_addr)
{
	struct space_walk *walk = context;
	struct stacks_query *q = walk->query;
	size_t count = walk->view.mapping_count;
	for (size_t i = 0; i < MIN(count, FIRST_MAPPINGS); i++)
		if (runtime_addr - walk->code[i].start < walk->code[i].end - walk->code[i].start)
			return (uint32_t)i;

	const struct shared_mapping *shared = mapping_tree_from(&walk->space->code, runtime_addr);
	if (!shared || runtime_addr < shared->api.start || q->failure)
		return NO_MAPPING;
	if (count < FIRST_MAPPINGS) {
		q->failure = meet(walk, &shared->api, q->err);
		return q->failure ? NO_MAPPING : (uint32_t)count;
	}

	uint64_t *index = int_map_at(&walk->later_indexes, shared->api.end);
	if (index && *index)
		return (uint32_t)*index;
	q->failure = index ? meet(walk, &shared->api, q->err) : fail_memory(q->err, "unwinding");
	if (!index || q->failure)
		return NO_MAPPING;
	*index = count;
	return (uint32_t)count;
}

static void begin_walk(struct stacks_query *q, struct symd_space *space, struct space_walk *walk)
{
	*walk = (struct space_walk){
		.view = {.arch = space->arch,
			 .find_mapping = find_mapping,
			 .code_end = mapping_tree_end(&space->code),
			 .find_rule = stacks_find_rule,
			 .context = walk},
		.query = q,
		.space = space,
	};
	space->walk = walk;
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *walked)
{
	struct stacks_query *q = context;
	struct symd_stack_frame *frames =
		arena_alloc(query_arena(&q->query), walked->frame_count * sizeof(*frames));
	if (!frames || q->failure)
		return false;

	const struct symd_mapping **met = q->samples[sample].space->walk->met;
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
		samples[i] = (struct code_sample){.space = &given->space->walk->view,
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
	};
	bool walked = lockstep_walk(&batch, arena);
	if (q->failure)
		return q->failure;
	return walked ? 0 : fail_memory(err, "unwinding");
}

int stacks_walk(struct query *query, struct symd_error *err)
{
	struct stacks_query *q = CONTAINER_OF(query, struct stacks_query, query);
	struct space_walk *walks = arena_array(query_arena(query), q->space_count, sizeof(*walks));
	if (!walks)
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < q->space_count; i++)
		begin_walk(q, q->spaces[i], &walks[i]);

	int r = walk_samples(q, err);
	/* The client stops mapping if the daemon's parts turn out to be of another format. */
	if (r == 0 && q->fetched.missed)
		r = walk_samples(q, err);

	rule_cache_clear(&q->fetched);
	for (size_t i = 0; i < q->space_count; i++)
		int_map_clear(&walks[i].later_indexes);
	return r;
}
