#include "libsymd/queries/stacks.h"
#include "proto/unwinding.h"

/* Of stack bytes: few enough that the daemon works on one request while the next is sent. */
#define PIECE_BYTES (380 * KIB)
/* The most that a mapping, with its build id, is taken to add to a request. */
#define MAPPING_BYTES 128

/* What a request points to, and what it takes to read its reply. */
struct stacks_piece {
	Symd__Spaces spaces;
	Symd__Registers registers;
	Symd__StackCopies stacks;
	struct symd_space **asked_spaces;           /* one for each of `spaces` */
	const struct symd_mapping **asked_mappings; /* one for each of its mappings */
};

/* A piece ends with the sample that takes it past half of a limit, so none may be over half. */
bool stacks_fit_requests(const struct stacks_query *q)
{
	const struct greeting *limits = &q->query.batch->symd->connection.greeting;
	for (size_t i = 0; i < q->query.item_count; i++) {
		const struct symd_memory *memory = &q->samples[i].memory;
		if (memory->read || memory->stack_size > limits->max_request_bytes / 2)
			return false;
	}
	for (size_t i = 0; i < q->space_count; i++) {
		const struct symd_space *space = q->spaces[i];
		if (space->code.count > limits->max_modules / 2 ||
		    (space->jit && space->jit_calls->has_rules(space->jit)))
			return false;
	}
	return true;
}

int stacks_add_modules(struct stacks_query *q, struct symd_error *err)
{
	int r = 0;
	for (size_t i = 0; i < q->space_count; i++)
		MAPPING_TREE_FOREACH(shared, &q->spaces[i]->code, 0)
	if (r == 0 && shared->api.module)
		r = batch_add(q->query.batch, client_module_of(shared->api.module), err);
	return r;
}

/* Shortens the piece to what one request should hold, and returns the most mappings that has. */
static size_t fit_piece(const struct stacks_query *q, struct piece *piece)
{
	size_t most_samples = MIN(piece->count, MAX_REPLY_FRAMES / q->frame_limit);
	size_t most_mappings = q->query.batch->symd->connection.greeting.max_modules / 2;
	const struct symd_sample *samples = q->samples + piece->first;
	size_t mapping_count = 0;
	size_t bytes = 0;
	size_t i = 0;
	for (; i < most_samples && bytes < PIECE_BYTES && mapping_count <= most_mappings; i++) {
		bool repeats_space = i > 0 && samples[i].space == samples[i - 1].space;
		size_t mappings = repeats_space ? 0 : samples[i].space->code.count;
		mapping_count += mappings;
		bytes += samples[i].memory.stack_size + sizeof(struct symd_registers) +
			 mappings * MAPPING_BYTES;
	}
	piece->count = i;
	return mapping_count;
}

/* NULL when memory ran out. */
static struct stacks_piece *allocate_piece(size_t count, size_t mapping_count, struct arena *arena)
{
	struct stacks_piece *own = arena_alloc(arena, sizeof(*own));
	if (!own)
		return NULL;

	Symd__Spaces *spaces = &own->spaces;
	*spaces = (Symd__Spaces)SYMD__SPACES__INIT;
	spaces->machines = arena_array(arena, count, sizeof(*spaces->machines));
	spaces->mapping_counts = arena_array(arena, count, sizeof(*spaces->mapping_counts));
	spaces->starts = arena_array(arena, mapping_count, sizeof(*spaces->starts));
	spaces->ends = arena_array(arena, mapping_count, sizeof(*spaces->ends));
	spaces->file_offsets = arena_array(arena, mapping_count, sizeof(*spaces->file_offsets));
	spaces->elf_addresses = arena_array(arena, mapping_count, sizeof(*spaces->elf_addresses));
	spaces->modules = arena_array(arena, mapping_count, sizeof(*spaces->modules));
	own->stacks = (Symd__StackCopies)SYMD__STACK_COPIES__INIT;
	own->stacks.addresses = arena_array(arena, count, sizeof(*own->stacks.addresses));
	own->stacks.contents = arena_array(arena, count, sizeof(*own->stacks.contents));
	own->asked_spaces = arena_array(arena, count, sizeof(struct symd_space *));
	own->asked_mappings = arena_array(arena, mapping_count, sizeof(struct symd_mapping *));
	bool ok = own->stacks.addresses && own->stacks.contents && own->asked_spaces &&
		  own->asked_mappings && spaces->machines && spaces->mapping_counts &&
		  spaces->starts && spaces->ends && spaces->file_offsets && spaces->elf_addresses &&
		  spaces->modules &&
		  registers_reserve(&own->registers, count, SYMD_MAX_REGISTERS, arena);
	return ok ? own : NULL;
}

static void add_mapping(struct piece *piece, const struct symd_mapping *mapping, size_t at)
{
	struct stacks_piece *own = piece->context;
	Symd__Spaces *spaces = &own->spaces;
	bool is_placed_here = mapping->module && mapping->module->segment_count;
	own->asked_mappings[at] = mapping;
	spaces->starts[at] = mapping->start;
	spaces->ends[at] = mapping->end;
	spaces->file_offsets[at] = mapping->file_offset;
	spaces->elf_addresses[at] = is_placed_here ? mapping_elf_addr(mapping) : SYMD_NO_ADDRESS;

	if (!mapping->module)
		spaces->modules[at] = mapping->problem ? WIRE_UNKNOWN_MODULE : WIRE_ANONYMOUS_CODE;
	else if (is_placed_here && spaces->elf_addresses[at] == SYMD_NO_ADDRESS)
		spaces->modules[at] = WIRE_UNKNOWN_MODULE;
	else
		spaces->modules[at] = piece_add_module(piece, client_module_of(mapping->module));
}

/* The space's index in the piece, to which it is added if it is new. */
static uint32_t add_space(struct piece *piece, struct symd_space *space)
{
	struct stacks_piece *own = piece->context;
	Symd__Spaces *spaces = &own->spaces;
	if (space->position < spaces->n_machines && own->asked_spaces[space->position] == space)
		return space->position;

	size_t at = spaces->n_starts;
	MAPPING_TREE_FOREACH(shared, &space->code, 0)
	add_mapping(piece, space_hand_out(space, &shared->api), at++);
	space->position = (uint32_t)spaces->n_machines;
	own->asked_spaces[space->position] = space;
	spaces->machines[spaces->n_machines++] = space->arch->machine;
	spaces->mapping_counts[spaces->n_mapping_counts++] = (uint32_t)(at - spaces->n_starts);
	spaces->n_starts = spaces->n_ends = spaces->n_file_offsets = spaces->n_modules = at;
	spaces->n_elf_addresses = at;
	return space->position;
}

bool stacks_encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct stacks_query *q = CONTAINER_OF(query, struct stacks_query, query);
	Symd__UnwindStacksRequest *body = request->unwind_stacks;
	struct arena *arena = query_arena(query);
	size_t mapping_count = fit_piece(q, piece);
	struct stacks_piece *own = allocate_piece(piece->count, mapping_count, arena);
	body->sample_spaces = arena_array(arena, piece->count, sizeof(*body->sample_spaces));
	if (!own || !body->sample_spaces || !piece_reserve_modules(piece, mapping_count, arena))
		return false;
	piece->context = own;

	for (size_t i = 0; i < piece->count; i++) {
		const struct symd_sample *sample = &q->samples[piece->first + i];
		const struct symd_memory *memory = &sample->memory;
		body->sample_spaces[i] = add_space(piece, sample->space);
		registers_append(&own->registers, sample->registers,
				 REGISTER_BIT(sample->space->arch->register_count) - 1);
		own->stacks.addresses[i] = memory->stack_addr;
		own->stacks.contents[i] =
			bytes_to_wire(bytes_of(memory->stack, memory->stack_size));
	}
	body->n_sample_spaces = own->stacks.n_addresses = own->stacks.n_contents = piece->count;
	own->spaces.build_ids = piece->build_ids;
	own->spaces.n_build_ids = piece->module_count;
	body->spaces = &own->spaces;
	body->registers = &own->registers;
	body->stacks = &own->stacks;
	body->frame_limit = q->frame_limit;
	return true;
}

int stacks_decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct stacks_query *q = CONTAINER_OF(query, struct stacks_query, query);
	const struct stacks_piece *own = piece->context;
	const Symd__UnwindStacksReply *body = reply->unwind_stacks;
	size_t frame_count = body->n_pcs;
	if (body->stops.len != piece->count || body->n_frame_counts != piece->count ||
	    body->n_mappings != frame_count || body->found_by.len != frame_count ||
	    body->flags.len != frame_count)
		return -EPROTO;
	struct symd_stack_frame *frames =
		arena_array(query_arena(query), frame_count, sizeof(*frames));
	if (!frames)
		return -ENOMEM;

	for (size_t i = 0; i < frame_count; i++) {
		uint32_t mapping = body->mappings[i];
		frames[i] = (struct symd_stack_frame){
			.pc = body->pcs[i],
			.mapping = mapping < own->spaces.n_starts ? own->asked_mappings[mapping]
								  : NULL,
			.found_by = body->found_by.data[i],
			.flags = body->flags.data[i] & SYMD_RETURN_ADDRESS,
		};
	}
	size_t used = 0;
	for (size_t i = 0; i < piece->count && used <= frame_count; i++) {
		q->stacks[piece->first + i] = (struct symd_stack){
			.frames = frames + used,
			.frame_count = body->frame_counts[i],
			.stop = body->stops.data[i],
		};
		used += body->frame_counts[i];
	}
	return used == frame_count ? 0 : -EPROTO;
}
