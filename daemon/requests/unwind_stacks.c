#include <inttypes.h>

#include "daemon/requests/handlers.h"
#include "daemon/requests/samples.h"
#include "daemon/requests/symbolize.h"
#include "unwind/lockstep.h"

/* For weighing a call: so many frames cost about one lookup. */
#define FRAMES_PER_LOOKUP 16

struct walking {
	struct call *call;
	const Symd__UnwindStacksRequest *request;
	const Symd__Spaces *spaces;
	Symd__UnwindStacksReply *reply;
	struct code_mapping *mappings; /* of all the spaces */
	struct sample *samples;
	struct buffer *frames; /* of struct stack_frame, with indexes into `mappings` */
};

static const Symd__Spaces *spaces_of(const Symd__UnwindStacksRequest *request)
{
	static const Symd__Spaces none = SYMD__SPACES__INIT;
	return request->spaces ? request->spaces : &none;
}

static size_t sample_count(const Symd__UnwindStacksRequest *request)
{
	return request->registers ? request->registers->n_pcs : 0;
}

static uint32_t sample_space(const Symd__UnwindStacksRequest *request, size_t sample)
{
	return request->n_sample_spaces ? request->sample_spaces[sample] : 0;
}

static uint32_t frame_limit(const Symd__UnwindStacksRequest *request)
{
	return request->frame_limit ? request->frame_limit : DEFAULT_FRAME_LIMIT;
}

static uint32_t symbolize_flags(const Symd__UnwindStacksRequest *request)
{
	return (request->no_lines ? SYMD_NO_LINES : 0) | (request->demangle ? SYMD_DEMANGLE : 0);
}

/* ---- Checking the request ---- */

static int check_mappings(const Symd__Spaces *spaces, size_t first, size_t count,
			  struct symd_error *err)
{
	for (size_t i = first; i < first + count; i++) {
		if (spaces->starts[i] >= spaces->ends[i] ||
		    (i > first && spaces->starts[i] < spaces->ends[i - 1]))
			return fail(err, EINVAL,
				    "the mapping at 0x%" PRIx64
				    " is empty, out of order or overlaps the one before",
				    spaces->starts[i]);
		if (spaces->modules[i] >= spaces->n_build_ids &&
		    spaces->modules[i] < WIRE_UNKNOWN_MODULE)
			return fail(err, EINVAL,
				    "a mapping is of module %u, but there are %zu build ids",
				    spaces->modules[i], spaces->n_build_ids);
	}
	return 0;
}

static int check_spaces(const Symd__Spaces *spaces, struct symd_error *err)
{
	uint64_t count = 0;
	for (size_t i = 0; i < spaces->n_mapping_counts; i++)
		count += spaces->mapping_counts[i];
	if (spaces->n_machines != spaces->n_mapping_counts)
		return fail(err, EINVAL, "there are %zu `machines` but %zu `mapping_counts`",
			    spaces->n_machines, spaces->n_mapping_counts);
	if (count > MAX_BATCH || spaces->n_machines > MAX_BATCH)
		return fail(err, E2BIG,
			    "the spaces or mappings are past the limit of %d in a request",
			    MAX_BATCH);
	if (spaces->n_starts != count || spaces->n_ends != count ||
	    spaces->n_file_offsets != count || spaces->n_modules != count)
		return fail(err, EINVAL, "each column of mappings must have %" PRIu64 " entries",
			    count);

	int r = 0;
	for (size_t i = 0, first = 0; r == 0 && i < spaces->n_machines; i++) {
		if (!arch_find(spaces->machines[i]))
			return fail(err, EINVAL, "cannot unwind ELF machine %u",
				    spaces->machines[i]);
		r = check_mappings(spaces, first, spaces->mapping_counts[i], err);
		first += spaces->mapping_counts[i];
	}
	return r;
}

static int check_samples(const Symd__UnwindStacksRequest *request, struct symd_error *err)
{
	size_t count = sample_count(request);
	size_t space_count = spaces_of(request)->n_machines;
	if (count > MAX_BATCH)
		return fail(err, E2BIG, "%zu samples are past the limit of %d in a request", count,
			    MAX_BATCH);
	if (request->frame_limit > MAX_FRAME_LIMIT)
		return fail(err, E2BIG, "a frame limit of %u is past the most, %u",
			    request->frame_limit, MAX_FRAME_LIMIT);
	if (request->n_sample_spaces && request->n_sample_spaces != count)
		return fail(err, EINVAL, "`sample_spaces` has %zu entries for %zu samples",
			    request->n_sample_spaces, count);
	for (size_t i = 0; i < count; i++)
		if (sample_space(request, i) >= space_count)
			return fail(err, EINVAL,
				    "a sample is in space %u, but there are %zu spaces",
				    sample_space(request, i), space_count);
	return samples_check(request->registers, request->stacks, count, err);
}

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__UnwindStacksRequest *request = call->request->unwind_stacks;
	const Symd__Spaces *spaces = spaces_of(request);
	int r = check_spaces(spaces, err);
	if (r < 0 || (r = check_samples(request, err)) < 0)
		return r;

	size_t most_frames = sample_count(request) * frame_limit(request);
	call_weigh(call,
		   spaces->n_starts + most_frames / (request->symbolize ? 1 : FRAMES_PER_LOOKUP));
	uint32_t kinds = request->symbolize ? symbolize_parts(symbolize_flags(request)) : 0;
	return call_need(call, spaces->build_ids, spaces->n_build_ids,
			 kinds | PART_BIT(PART_UNWIND), err);
}

/* ---- Walking ---- */

/* NULL for a mapping of no known module. */
static struct symd_module *index_of(const struct walking *walking, uint32_t mapping)
{
	uint32_t module =
		mapping == NO_MAPPING ? WIRE_UNKNOWN_MODULE : walking->spaces->modules[mapping];
	return module < WIRE_UNKNOWN_MODULE ? &walking->call->needs[module].index : NULL;
}

static struct code_mapping decode_mapping(const struct walking *walking, const struct arch *arch,
					  uint32_t i)
{
	const Symd__Spaces *spaces = walking->spaces;
	struct code_mapping mapping = {spaces->starts[i], spaces->ends[i],
				       .kind = MAPPING_ANONYMOUS};
	struct symd_module *index = index_of(walking, i);
	const struct part *part = index ? index->parts[PART_UNWIND] : NULL;
	if (spaces->modules[i] != WIRE_ANONYMOUS_CODE)
		code_mapping_attach(&mapping, arch, part ? &part->unwind : NULL,
				    spaces->file_offsets[i]);
	return mapping;
}

static struct code_space *decode_spaces(struct walking *walking)
{
	const Symd__Spaces *wire = walking->spaces;
	struct arena *arena = &walking->call->arena;
	struct code_space *spaces = arena_array(arena, wire->n_machines, sizeof(*spaces));
	walking->mappings = arena_array(arena, wire->n_starts, sizeof(*walking->mappings));
	if (!spaces || !walking->mappings)
		return NULL;

	for (uint32_t i = 0, next = 0; i < wire->n_machines; i++) {
		spaces[i] =
			(struct code_space){arch_find(wire->machines[i]), walking->mappings + next,
					    .mapping_count = wire->mapping_counts[i]};
		for (uint32_t end = next + wire->mapping_counts[i]; next < end; next++)
			walking->mappings[next] = decode_mapping(walking, spaces[i].arch, next);
	}
	return spaces;
}

static bool decode_samples(struct walking *walking, size_t count)
{
	const Symd__UnwindStacksRequest *request = walking->request;
	struct arena *arena = &walking->call->arena;
	const struct code_space *spaces = decode_spaces(walking);
	struct symd_registers *registers = arena_calloc(arena, count, sizeof(*registers));
	walking->samples = arena_array(arena, count, sizeof(*walking->samples));
	if (!spaces || !registers || !walking->samples)
		return false;

	for (size_t i = 0, next_value = 0; i < count; i++) {
		registers_take(request->registers, i, &next_value, &registers[i]);
		walking->samples[i] =
			(struct sample){&spaces[sample_space(request, i)], &registers[i],
					sample_memory(request->stacks, i)};
	}
	return true;
}

static size_t frame_count(const struct walking *walking)
{
	return walking->frames->size / sizeof(struct stack_frame);
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *stack)
{
	struct walking *walking = context;
	walking->reply->stops.data[sample] = (uint8_t)stack->stop;
	walking->reply->frame_counts[sample] = stack->frame_count;
	buffer_append(walking->frames, stack->frames, stack->frame_count * sizeof(*stack->frames));
	return !walking->frames->failed && frame_count(walking) <= MAX_REPLY_FRAMES;
}

static bool walk_samples(struct walking *walking)
{
	Symd__UnwindStacksReply *reply = walking->reply;
	struct arena *arena = &walking->call->arena;
	size_t count = reply->n_frame_counts = sample_count(walking->request);
	reply->stops = (ProtobufCBinaryData){count, arena_alloc(arena, count)};
	reply->frame_counts = arena_array(arena, count, sizeof(*reply->frame_counts));
	if (!reply->stops.data || !reply->frame_counts || !decode_samples(walking, count))
		return false;

	struct stack_batch batch = {walking->samples, count, frame_limit(walking->request),
				    take_stack, walking};
	return lockstep_walk(&batch, arena);
}

/* ---- The reply ---- */

static bool fill_frames(struct walking *walking)
{
	Symd__UnwindStacksReply *reply = walking->reply;
	struct arena *arena = &walking->call->arena;
	size_t count = reply->n_pcs = reply->n_mappings = frame_count(walking);
	uint64_t *pcs = reply->pcs = arena_array(arena, count, sizeof(*pcs));
	uint32_t *mappings = reply->mappings = arena_array(arena, count, sizeof(*mappings));
	uint8_t *bytes = arena_alloc(arena, 2 * count);
	if (!pcs || !mappings || !bytes)
		return false;
	reply->found_by = (ProtobufCBinaryData){count, bytes};
	reply->flags = (ProtobufCBinaryData){count, bytes + count};

	const struct stack_frame *frames = (const void *)walking->frames->data;
	for (size_t sample = 0, i = 0; sample < reply->n_frame_counts; sample++) {
		uint32_t first =
			(uint32_t)(walking->samples[sample].space->mappings - walking->mappings);
		for (size_t end = i + reply->frame_counts[sample]; i < end; i++) {
			pcs[i] = frames[i].pc;
			mappings[i] = frames[i].mapping == NO_MAPPING ? NO_MAPPING
								      : first + frames[i].mapping;
			bytes[i] = (uint8_t)frames[i].found_by;
			bytes[count + i] = frames[i].is_return_address ? SYMD_RETURN_ADDRESS : 0;
		}
	}
	walking->frames->size = 0;
	return true;
}

static int symbolize_frames(struct walking *walking, struct symd_error *err)
{
	static struct symd_module no_module = {.status = SYMD_UNKNOWN_MODULE};
	const Symd__Spaces *spaces = walking->spaces;
	Symd__UnwindStacksReply *reply = walking->reply;
	struct symd_address *queries =
		arena_array(&walking->call->arena, reply->n_pcs, sizeof(*queries));
	reply->symbols = message_new(walking->call, &symd__symbolize_reply__descriptor);
	if (!queries || !reply->symbols)
		return fail_reply_memory(err);

	for (size_t i = 0; i < reply->n_pcs; i++) {
		uint32_t mapping = reply->mappings[i];
		struct symd_module *index = index_of(walking, mapping);
		queries[i] = (struct symd_address){.module = &no_module};
		if (index)
			queries[i] = (struct symd_address){
				index,
				reply->pcs[i] - spaces->starts[mapping] +
					spaces->file_offsets[mapping],
				reply->flags.data[i] | SYMD_FILE_OFFSET,
			};
	}
	return symbolize_into_reply(walking->call, queries, reply->n_pcs,
				    symbolize_flags(walking->request), reply->symbols, err);
}

static int answer(struct call *call, struct symd_error *err)
{
	struct walking walking = {
		.call = call,
		.request = call->request->unwind_stacks,
		.spaces = spaces_of(call->request->unwind_stacks),
		.reply = reply_body_new(call, &symd__unwind_stacks_reply__descriptor),
		.frames = &call->workspace->columns[0],
	};
	bool walked = walking.reply && walk_samples(&walking);
	if (frame_count(&walking) > MAX_REPLY_FRAMES)
		return fail(err, E2BIG,
			    "the stacks have more than %u frames; ask for fewer at once",
			    MAX_REPLY_FRAMES);
	if (!walked || !fill_frames(&walking))
		return fail_reply_memory(err);
	return walking.request->symbolize ? symbolize_frames(&walking, err) : 0;
}

const struct handler unwind_stacks_handler = {
	.body = SYMD__REQUEST__BODY_UNWIND_STACKS,
	.prepare = prepare,
	.answer = answer,
};
