#include "libsymd/queries/stacks.h"
#include "proto/unwinding.h"

/* Of stack bytes: few enough that the daemon works on one request while the next is sent. */
#define PIECE_BYTES (224 * KIB)
/* The most that a mapping, with its build id, is taken to add to a request. */
#define MAPPING_BYTES 128

/* A request, and what it takes to read its reply. */
struct stacks_piece {
	Symd__UnwindStacksRequest request;
	Symd__Spaces spaces;
	Symd__Registers registers;
	Symd__StackCopies stacks;
	struct symd_space **own_spaces;           /* one for each of `spaces` */
	const struct symd_mapping **own_mappings; /* one for each of its mappings */
};

/* Where each module and space of the call was last put in a piece. */
struct places {
	uint32_t *modules;
	uint32_t *spaces;
};

static bool is_code(const struct symd_mapping *mapping)
{
	return !(mapping->flags & SYMD_NOT_EXECUTABLE);
}

static size_t count_code(const struct symd_space *space)
{
	size_t count = 0;
	ARRAY_FOREACH(mapping, &space->mappings)
		count += is_code(mapping);
	return count;
}

/* A piece ends after the sample that takes it past half of any limit, so each must be under half.
 */
bool stacks_fit_requests(const struct stacks_call *call)
{
	const struct greeting *limits = &call->batch.symd->connection.greeting;
	for (size_t i = 0; i < call->count; i++) {
		const struct symd_memory *memory = &call->samples[i].memory;
		if (memory->read || memory->stack_size > limits->max_request_bytes / 2)
			return false;
	}
	for (size_t i = 0; i < call->space_count; i++)
		if (count_code(call->spaces[i]) > limits->max_modules / 2)
			return false;
	return call->count > 0;
}

static int prepare_modules(struct stacks_call *call, struct symd_error *err)
{
	for (size_t i = 0; i < call->space_count; i++) {
		ARRAY_FOREACH(mapping, &call->spaces[i]->mappings) {
			int r = is_code(mapping) && mapping->module
					? batch_add(&call->batch, client_module_of(mapping->module),
						    err)
					: 0;
			if (r < 0)
				return r;
		}
	}
	return batch_prepare(&call->batch, PART_BIT(PART_UNWIND), err);
}

/* How many samples from `first` on make a piece, and at most how many mappings they bring. */
static size_t measure_piece(const struct stacks_call *call, size_t first, size_t *ret_mapping_count)
{
	const struct greeting *limits = &call->batch.symd->connection.greeting;
	size_t most = MIN(MIN(limits->max_batch, MAX_REPLY_FRAMES / call->frame_limit),
			  call->count - first);
	size_t count = 0;
	size_t bytes = 0;
	*ret_mapping_count = 0;
	while (count < most && bytes < PIECE_BYTES &&
	       *ret_mapping_count <= limits->max_modules / 2) {
		const struct symd_sample *sample = &call->samples[first + count++];
		size_t mappings = count > 1 && sample->space == sample[-1].space
					  ? 0
					  : count_code(sample->space);
		*ret_mapping_count += mappings;
		bytes += sample->memory.stack_size + sizeof(*sample->registers) +
			 mappings * MAPPING_BYTES;
	}
	return count;
}

static bool allocate_spaces(Symd__Spaces *spaces, size_t count, size_t mapping_count,
			    struct arena *arena)
{
	*spaces = (Symd__Spaces)SYMD__SPACES__INIT;
	spaces->build_ids = arena_array(arena, mapping_count, sizeof(*spaces->build_ids));
	spaces->machines = arena_array(arena, count, sizeof(*spaces->machines));
	spaces->mapping_counts = arena_array(arena, count, sizeof(*spaces->mapping_counts));
	spaces->starts = arena_array(arena, mapping_count, sizeof(*spaces->starts));
	spaces->ends = arena_array(arena, mapping_count, sizeof(*spaces->ends));
	spaces->file_offsets = arena_array(arena, mapping_count, sizeof(*spaces->file_offsets));
	spaces->modules = arena_array(arena, mapping_count, sizeof(*spaces->modules));
	return spaces->build_ids && spaces->machines && spaces->mapping_counts && spaces->starts &&
	       spaces->ends && spaces->file_offsets && spaces->modules;
}

static bool allocate_piece(struct stacks_piece *piece, size_t count, size_t mapping_count,
			   struct arena *arena)
{
	Symd__UnwindStacksRequest *request = &piece->request;
	*request = (Symd__UnwindStacksRequest)SYMD__UNWIND_STACKS_REQUEST__INIT;
	request->spaces = &piece->spaces;
	request->registers = &piece->registers;
	request->stacks = &piece->stacks;
	request->sample_spaces = arena_array(arena, count, sizeof(*request->sample_spaces));

	piece->stacks = (Symd__StackCopies)SYMD__STACK_COPIES__INIT;
	piece->stacks.addresses = arena_array(arena, count, sizeof(*piece->stacks.addresses));
	piece->stacks.contents = arena_array(arena, count, sizeof(*piece->stacks.contents));
	piece->own_spaces = arena_array(arena, count, sizeof(struct symd_space *));
	piece->own_mappings = arena_array(arena, mapping_count, sizeof(struct symd_mapping *));
	return request->sample_spaces && piece->stacks.addresses && piece->stacks.contents &&
	       piece->own_spaces && piece->own_mappings &&
	       allocate_spaces(&piece->spaces, count, mapping_count, arena) &&
	       registers_reserve(&piece->registers, count, SYMD_MAX_REGISTERS, arena);
}

static uint32_t place_module(Symd__Spaces *spaces, struct client_module **modules,
			     const struct symd_mapping *mapping, uint32_t *places)
{
	struct client_module *module = client_module_of(mapping->module);
	if (!module)
		return mapping->problem ? WIRE_UNKNOWN_MODULE : WIRE_ANONYMOUS_CODE;

	uint32_t *place = &places[module->batch_position];
	if (*place >= spaces->n_build_ids || modules[*place] != module) {
		*place = (uint32_t)spaces->n_build_ids++;
		modules[*place] = module;
		spaces->build_ids[*place] = bytes_to_wire(module->build_id);
	}
	return *place;
}

static uint32_t place_space(struct stacks_piece *piece, struct client_module **modules,
			    struct symd_space *space, const struct places *places)
{
	Symd__Spaces *spaces = &piece->spaces;
	uint32_t *place = &places->spaces[space->place];
	if (*place < spaces->n_machines && piece->own_spaces[*place] == space)
		return *place;

	size_t at = spaces->n_starts;
	ARRAY_FOREACH(mapping, &space->mappings) {
		if (!is_code(mapping))
			continue;
		piece->own_mappings[at] = mapping;
		spaces->starts[at] = mapping->start;
		spaces->ends[at] = mapping->end;
		spaces->file_offsets[at] = mapping->file_offset;
		spaces->modules[at++] = place_module(spaces, modules, mapping, places->modules);
	}
	*place = (uint32_t)spaces->n_machines;
	piece->own_spaces[*place] = space;
	spaces->machines[spaces->n_machines++] = space->arch->machine;
	spaces->mapping_counts[spaces->n_mapping_counts++] = (uint32_t)(at - spaces->n_starts);
	spaces->n_starts = spaces->n_ends = spaces->n_file_offsets = spaces->n_modules = at;
	return *place;
}

static void add_sample(struct stacks_piece *piece, struct client_module **modules,
		       const struct symd_sample *sample, const struct places *places)
{
	const struct symd_memory *memory = &sample->memory;
	Symd__StackCopies *stacks = &piece->stacks;
	piece->request.sample_spaces[piece->request.n_sample_spaces++] =
		place_space(piece, modules, sample->space, places);
	registers_append(&piece->registers, sample->registers,
			 REGISTER_BIT(sample->space->arch->register_count) - 1);
	stacks->addresses[stacks->n_addresses++] = memory->stack_addr;
	stacks->contents[stacks->n_contents++] =
		bytes_to_wire(bytes_of(memory->stack, memory->stack_size));
}

/* Adds the piece that starts at sample `*next`, and moves that past it. */
static bool add_piece(struct stacks_call *call, size_t *next, const struct places *places,
		      struct pieces *pieces)
{
	struct arena *arena = &call->batch.result->arena;
	size_t mapping_count;
	size_t count = measure_piece(call, *next, &mapping_count);
	struct stacks_piece *piece = arena_alloc(arena, sizeof(*piece));
	struct client_module **modules =
		arena_array(arena, mapping_count, sizeof(struct client_module *));
	if (!piece || !modules || !allocate_piece(piece, count, mapping_count, arena))
		return false;

	piece->request.frame_limit = call->frame_limit;
	for (size_t i = 0; i < count; i++)
		add_sample(piece, modules, &call->samples[*next + i], places);
	pieces->calls[pieces->count] = CALL(UNWIND_STACKS, .unwind_stacks = &piece->request);
	pieces->items[pieces->count++] = (struct piece){
		.first = *next,
		.addresses.n_build_ids = piece->spaces.n_build_ids,
		.modules = modules,
	};
	*next += count;
	return true;
}

static bool cut(struct stacks_call *call, struct pieces *pieces)
{
	struct symd_result *result = call->batch.result;
	struct arena *arena = &result->arena;
	struct places places = {arena_calloc(arena, result->modules.count, sizeof(uint32_t)),
				arena_calloc(arena, call->space_count, sizeof(uint32_t))};
	pieces->calls = arena_array(arena, call->count, sizeof(*pieces->calls));
	pieces->items = arena_array(arena, call->count, sizeof(*pieces->items));

	bool ok = places.modules && places.spaces && pieces->calls && pieces->items;
	for (size_t next = 0; ok && next < call->count;)
		ok = add_piece(call, &next, &places, pieces);
	return ok;
}

static bool decode_stacks(const struct stacks_piece *piece, const Symd__UnwindStacksReply *reply,
			  struct symd_stack_frame *frames, struct symd_stack *stacks)
{
	size_t count = piece->request.n_sample_spaces;
	size_t frame_count = reply->n_pcs;
	if (reply->stops.len != count || reply->n_frame_counts != count ||
	    reply->n_mappings != frame_count || reply->found_by.len != frame_count ||
	    reply->flags.len != frame_count)
		return false;

	for (size_t i = 0; i < frame_count; i++) {
		uint32_t mapping = reply->mappings[i];
		frames[i] = (struct symd_stack_frame){
			.pc = reply->pcs[i],
			.mapping = mapping < piece->spaces.n_starts ? piece->own_mappings[mapping]
								    : NULL,
			.found_by = reply->found_by.data[i],
			.flags = reply->flags.data[i] & SYMD_RETURN_ADDRESS,
		};
	}
	size_t used = 0;
	for (size_t i = 0; i < count && used <= frame_count; used += reply->frame_counts[i++])
		stacks[i] = (struct symd_stack){frames + used, NULL, reply->frame_counts[i],
						reply->stops.data[i]};
	return used == frame_count;
}

int stacks_ask_daemon(struct stacks_call *call, struct symd_error *err)
{
	struct pieces pieces = {0};
	int r = prepare_modules(call, err);
	if (r < 0)
		return r;
	if (!cut(call, &pieces))
		return fail_memory(err, "making requests");
	if ((r = batch_call(&call->batch, &pieces, PART_BIT(PART_UNWIND), err)) < 0)
		return r;

	for (size_t i = 0; i < pieces.count; i++) {
		const struct stacks_piece *piece = CONTAINER_OF(
			pieces.calls[i].request.unwind_stacks, struct stacks_piece, request);
		const Symd__UnwindStacksReply *reply = pieces.calls[i].reply->unwind_stacks;
		struct symd_stack_frame *frames =
			arena_array(&call->batch.result->arena, reply->n_pcs, sizeof(*frames));
		if (!frames)
			return fail_memory(err, "decoding stacks");
		if (!decode_stacks(piece, reply, frames, call->stacks + pieces.items[i].first))
			return fail_reply(err, "unwind_stacks");
	}
	return 0;
}
