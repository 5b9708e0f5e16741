#include <inttypes.h>

#include "daemon/requests/handlers/batch.h"
#include "daemon/requests/handlers/samples.h"
#include "render/answer.h"
#include "unwind/lockstep.h"

/* For the cost of a request: so many frames cost about one lookup. */
#define FRAMES_PER_LOOKUP 16

struct walking {
	struct request *request;
	const Symd__UnwindStacksRequest *args;
	const Symd__Spaces *spaces;
	struct code_mapping *mappings; /* of all the spaces */
	struct code_sample *samples;

	/* What the walk has found. A frame's mapping is an index into `mappings`. */
	uint8_t *stops;
	uint32_t *frame_counts;
	struct buffer *frames; /* of struct indexed_frame */
};

static const Symd__Spaces *spaces_of(const Symd__UnwindStacksRequest *args)
{
	static const Symd__Spaces none = SYMD__SPACES__INIT;
	return args->spaces ? args->spaces : &none;
}

static size_t sample_count(const Symd__UnwindStacksRequest *args)
{
	return args->registers ? args->registers->n_pcs : 0;
}

static uint32_t sample_space(const Symd__UnwindStacksRequest *args, size_t sample)
{
	return args->n_sample_spaces ? args->sample_spaces[sample] : 0;
}

static uint32_t frame_limit(const Symd__UnwindStacksRequest *args)
{
	return args->frame_limit ? args->frame_limit : DEFAULT_FRAME_LIMIT;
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
	    spaces->n_file_offsets != count || spaces->n_modules != count ||
	    (spaces->n_elf_addresses && spaces->n_elf_addresses != count))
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

static int check_samples(const Symd__UnwindStacksRequest *args, struct symd_error *err)
{
	size_t count = sample_count(args);
	size_t space_count = spaces_of(args)->n_machines;
	if (count > MAX_BATCH)
		return fail_too_many(err, count, "samples", MAX_BATCH);
	if (args->frame_limit > MAX_FRAME_LIMIT)
		return fail(err, E2BIG, "a frame limit of %u is past the most, %u",
			    args->frame_limit, MAX_FRAME_LIMIT);
	if (args->n_sample_spaces && args->n_sample_spaces != count)
		return fail(err, EINVAL, "`sample_spaces` has %zu entries for %zu samples",
			    args->n_sample_spaces, count);
	for (size_t i = 0; i < count; i++)
		if (sample_space(args, i) >= space_count)
			return fail(err, EINVAL,
				    "a sample is in space %u, but there are %zu spaces",
				    sample_space(args, i), space_count);
	return samples_check(args->registers, args->stacks, count, err);
}

static int prepare(struct request *request, struct symd_error *err)
{
	const Symd__UnwindStacksRequest *args = request->message->unwind_stacks;
	const Symd__Spaces *spaces = spaces_of(args);
	int r = check_spaces(spaces, err);
	if (r == 0)
		r = check_samples(args, err);
	if (r < 0)
		return r;

	size_t most_frames = sample_count(args) * frame_limit(args);
	request_set_cost(request, spaces->n_starts +
					  most_frames / (args->symbolize ? 1 : FRAMES_PER_LOOKUP));
	uint32_t kinds = args->symbolize ? symbolize_parts(SYMBOLIZE_FLAGS(args)) : 0;
	return request_use_modules(request, spaces->build_ids, spaces->n_build_ids,
				   kinds | PART_BIT(PART_UNWIND), err);
}

/* ---- Walking ---- */

/* NULL for a mapping of no known module. */
static struct symd_module *module_of(const struct walking *walking, uint32_t mapping)
{
	uint32_t module =
		mapping == NO_MAPPING ? WIRE_UNKNOWN_MODULE : walking->spaces->modules[mapping];
	return module < WIRE_UNKNOWN_MODULE ? &walking->request->views[module].ready : NULL;
}

/* Of a mapping's start; SYMD_NO_ADDRESS if the client gave only its file offset. */
static uint64_t given_elf_addr(const Symd__Spaces *spaces, uint32_t mapping)
{
	return spaces->n_elf_addresses ? spaces->elf_addresses[mapping] : SYMD_NO_ADDRESS;
}

static struct code_mapping decode_mapping(const struct walking *walking, const struct arch *arch,
					  uint32_t i)
{
	const Symd__Spaces *spaces = walking->spaces;
	struct code_mapping mapping = {
		.start = spaces->starts[i],
		.end = spaces->ends[i],
		.kind = spaces->modules[i] == WIRE_ANONYMOUS_CODE ? MAPPING_ANONYMOUS
								  : MAPPING_UNAVAILABLE,
	};
	struct symd_module *module = module_of(walking, i);
	if (!module)
		return mapping;

	uint64_t elf_addr = given_elf_addr(spaces, i);
	if (elf_addr == SYMD_NO_ADDRESS)
		elf_addr = index_place_code(module, spaces->file_offsets[i],
					    mapping.end - mapping.start);
	code_mapping_attach(&mapping, arch, module, elf_addr);
	return mapping;
}

static struct code_space *decode_spaces(struct walking *walking)
{
	const Symd__Spaces *wire = walking->spaces;
	struct arena *arena = &walking->request->arena;
	struct code_space *spaces = arena_array(arena, wire->n_machines, sizeof(*spaces));
	walking->mappings = arena_array(arena, wire->n_starts, sizeof(*walking->mappings));
	if (!spaces || !walking->mappings)
		return NULL;

	for (uint32_t i = 0, next = 0; i < wire->n_machines; i++) {
		spaces[i] = (struct code_space){.arch = arch_find(wire->machines[i]),
						.mappings = walking->mappings + next,
						.mapping_count = wire->mapping_counts[i]};
		for (uint32_t end = next + wire->mapping_counts[i]; next < end; next++)
			walking->mappings[next] = decode_mapping(walking, spaces[i].arch, next);
	}
	return spaces;
}

static bool decode_samples(struct walking *walking, size_t count)
{
	const Symd__UnwindStacksRequest *args = walking->args;
	struct arena *arena = &walking->request->arena;
	const struct code_space *spaces = decode_spaces(walking);
	struct symd_registers *registers = arena_calloc(arena, count, sizeof(*registers));
	walking->samples = arena_array(arena, count, sizeof(*walking->samples));
	if (!spaces || !registers || !walking->samples)
		return false;

	for (size_t i = 0, next_value = 0; i < count; i++) {
		registers_take(args->registers, i, &next_value, &registers[i]);
		walking->samples[i] =
			(struct code_sample){.space = &spaces[sample_space(args, i)],
					     .registers = &registers[i],
					     .memory = sample_memory(args->stacks, i)};
	}
	return true;
}

static size_t frame_count(const struct walking *walking)
{
	return walking->frames->size / sizeof(struct indexed_frame);
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *stack)
{
	struct walking *walking = context;
	walking->stops[sample] = (uint8_t)stack->stop;
	walking->frame_counts[sample] = stack->frame_count;

	size_t start = frame_count(walking);
	buffer_append(walking->frames, stack->frames, stack->frame_count * sizeof(*stack->frames));

	/* The walk counts mappings from the start of their own space. */
	struct indexed_frame *frames = (void *)walking->frames->data;
	uint32_t first = (uint32_t)(walking->samples[sample].space->mappings - walking->mappings);
	for (size_t i = start, end = frame_count(walking); first && i < end; i++)
		if (frames[i].mapping != NO_MAPPING)
			frames[i].mapping += first;
	return !walking->frames->failed && frame_count(walking) <= MAX_REPLY_FRAMES;
}

static int walk_samples(struct request *request, struct walking *walking, struct symd_error *err)
{
	const Symd__UnwindStacksRequest *args = request->message->unwind_stacks;
	size_t count = sample_count(args);
	*walking = (struct walking){
		.request = request,
		.args = args,
		.spaces = spaces_of(args),
		.stops = arena_alloc(&request->arena, count),
		.frame_counts = arena_array(&request->arena, count, sizeof(uint32_t)),
		.frames = &request->workspace->columns[0],
	};
	if (!walking->stops || !walking->frame_counts || !decode_samples(walking, count))
		return fail_reply_memory(err);

	struct stack_batch batch = {
		.samples = walking->samples,
		.sample_count = count,
		.frame_limit = frame_limit(args),
		.sink = take_stack,
		.context = walking,
	};
	bool walked = lockstep_walk(&batch, &request->arena);
	if (frame_count(walking) > MAX_REPLY_FRAMES)
		return fail(err, E2BIG,
			    "the stacks have more than %u frames; ask for fewer at once",
			    MAX_REPLY_FRAMES);
	return walked ? 0 : fail_reply_memory(err);
}

static struct symd_address frame_address(const struct walking *walking,
					 const struct indexed_frame *frame)
{
	static struct symd_module no_module = {.status = SYMD_UNKNOWN_MODULE};
	const Symd__Spaces *spaces = walking->spaces;
	struct symd_module *module = module_of(walking, frame->mapping);
	if (!module)
		return (struct symd_address){.module = &no_module};

	uint64_t start = given_elf_addr(spaces, frame->mapping);
	uint32_t flags = frame->is_return_address ? SYMD_RETURN_ADDRESS : 0;
	if (start == SYMD_NO_ADDRESS) {
		start = spaces->file_offsets[frame->mapping];
		flags |= SYMD_FILE_OFFSET;
	}
	return (struct symd_address){.module = module,
				     .address = frame->pc - spaces->starts[frame->mapping] + start,
				     .flags = flags};
}

/* Where each frame lies in its module, or NULL when memory ran out. */
static struct symd_address *frame_addresses(const struct walking *walking)
{
	const struct indexed_frame *frames = (const void *)walking->frames->data;
	size_t count = frame_count(walking);
	struct symd_address *addresses =
		arena_array(&walking->request->arena, count, sizeof(*addresses));
	for (size_t i = 0; addresses && i < count; i++)
		addresses[i] = frame_address(walking, &frames[i]);
	return addresses;
}

/* ---- The reply ---- */

static bool fill_columns(const struct walking *walking, Symd__UnwindStacksReply *reply)
{
	reply->n_frame_counts = sample_count(walking->args);
	reply->frame_counts = walking->frame_counts;
	reply->stops = bytes_to_wire(bytes_of(walking->stops, reply->n_frame_counts));

	struct arena *arena = &walking->request->arena;
	size_t count = frame_count(walking);
	uint64_t *pcs = ADD_COLUMN(arena, reply, pcs, count);
	uint32_t *mappings = ADD_COLUMN(arena, reply, mappings, count);
	uint8_t *found_by = ADD_BYTE_COLUMN(arena, reply, found_by, count);
	uint8_t *flags = ADD_BYTE_COLUMN(arena, reply, flags, count);
	if (!pcs || !mappings || !found_by || !flags)
		return false;

	const struct indexed_frame *frames = (const void *)walking->frames->data;
	for (size_t i = 0; i < count; i++) {
		pcs[i] = frames[i].pc;
		mappings[i] = frames[i].mapping;
		found_by[i] = (uint8_t)frames[i].found_by;
		flags[i] = frames[i].is_return_address ? SYMD_RETURN_ADDRESS : 0;
	}
	return true;
}

static int answer(struct request *request, struct symd_error *err)
{
	Symd__UnwindStacksReply *reply = request->reply.unwind_stacks;
	struct walking walking;
	int r = walk_samples(request, &walking, err);
	if (r < 0)
		return r;
	if (!fill_columns(&walking, reply))
		return fail_reply_memory(err);
	if (!walking.args->symbolize)
		return 0;

	const struct symd_address *addresses = frame_addresses(&walking);
	reply->symbols = message_new(&request->arena, &symd__symbolize_reply__descriptor);
	if (!addresses || !reply->symbols)
		return fail_reply_memory(err);
	/* The frames lie in a column of the workspace, which is needed again. */
	walking.frames->size = 0;
	return symbolize_into_reply(request, addresses, reply->n_pcs, SYMBOLIZE_FLAGS(walking.args),
				    reply->symbols, err);
}

/* ---- JSON ---- */

static void read_mapping(struct json_reader *reader, json_t *mapping, Symd__Spaces *spaces)
{
	read_object(reader, mapping, "a mapping", "start end offset address build_id");
	json_t *offset = json_object_get(mapping, "offset");
	json_t *address = json_object_get(mapping, "address");
	json_t *build_id = json_object_get(mapping, "build_id");
	spaces->starts[spaces->n_starts++] =
		read_address(reader, json_object_get(mapping, "start"), "a mapping's \"start\"");
	spaces->ends[spaces->n_ends++] =
		read_address(reader, json_object_get(mapping, "end"), "a mapping's \"end\"");
	spaces->file_offsets[spaces->n_file_offsets++] =
		offset ? read_address(reader, offset, "a mapping's \"offset\"") : 0;
	spaces->elf_addresses[spaces->n_elf_addresses++] =
		address ? read_address(reader, address, "a mapping's \"address\"")
			: SYMD_NO_ADDRESS;
	uint32_t no_module = build_id ? WIRE_UNKNOWN_MODULE : WIRE_ANONYMOUS_CODE;
	spaces->modules[spaces->n_modules++] =
		!build_id || json_is_null(build_id) ? no_module : read_module(reader, build_id);
}

static Symd__Spaces *reserve_spaces(struct json_reader *reader, json_t *list)
{
	size_t count = read_array(reader, list, "spaces"), mapping_count = 0;
	for (size_t i = 0; i < count; i++) {
		json_t *space = json_array_get(list, i);
		read_object(reader, space, "a space", "machine mappings");
		mapping_count += read_array(reader, json_object_get(space, "mappings"), "mappings");
	}
	Symd__Spaces *spaces = reader_message(reader, &symd__spaces__descriptor);
	if (!spaces)
		return NULL;
	spaces->machines = reader_alloc(reader, count, sizeof(uint32_t));
	spaces->mapping_counts = reader_alloc(reader, count, sizeof(uint32_t));
	spaces->starts = reader_alloc(reader, mapping_count, sizeof(uint64_t));
	spaces->ends = reader_alloc(reader, mapping_count, sizeof(uint64_t));
	spaces->file_offsets = reader_alloc(reader, mapping_count, sizeof(uint64_t));
	spaces->elf_addresses = reader_alloc(reader, mapping_count, sizeof(uint64_t));
	spaces->modules = reader_alloc(reader, mapping_count, sizeof(uint32_t));
	return reader->result == 0 ? spaces : NULL;
}

static Symd__Spaces *read_spaces(struct json_reader *reader, json_t *list)
{
	Symd__Spaces *spaces = reserve_spaces(reader, list);
	if (!spaces)
		return NULL;
	for (size_t i = 0; i < json_array_size(list); i++) {
		const struct arch *arch = read_machine(reader, json_array_get(list, i));
		json_t *mappings = json_object_get(json_array_get(list, i), "mappings");
		spaces->machines[spaces->n_machines++] = arch ? arch->machine : 0;
		spaces->mapping_counts[spaces->n_mapping_counts++] =
			(uint32_t)json_array_size(mappings);
		for (size_t j = 0; j < json_array_size(mappings); j++)
			read_mapping(reader, json_array_get(mappings, j), spaces);
	}
	spaces->build_ids = reader->build_ids;
	spaces->n_build_ids = reader->module_count;
	return spaces;
}

static void read_sample(struct json_reader *reader, json_t *sample,
			Symd__UnwindStacksRequest *stacks)
{
	read_object(reader, sample, "a sample", "space registers stack");
	uint32_t space = read_number(reader, sample, "space");
	if (space >= stacks->spaces->n_machines) {
		reader_fail(reader, "a sample is in space %u, but there are %zu spaces", space,
			    stacks->spaces->n_machines);
		return;
	}
	stacks->sample_spaces[stacks->n_sample_spaces++] = space;
	read_thread(reader, sample, arch_find(stacks->spaces->machines[space]), stacks->registers,
		    stacks->stacks);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	Symd__UnwindStacksRequest *stacks = message->unwind_stacks;
	stacks->frame_limit = read_number(reader, object, "frame_limit");
	stacks->symbolize = read_switch(reader, object, "symbolize", true);
	stacks->no_lines = !read_switch(reader, object, "lines", true);
	stacks->demangle = read_switch(reader, object, "demangle", true);
	stacks->short_names = read_switch(reader, object, "short", false);
	stacks->spaces = read_spaces(reader, json_object_get(object, "spaces"));

	json_t *samples = json_object_get(object, "samples");
	size_t count = read_array(reader, samples, "samples");
	stacks->sample_spaces = reader_alloc(reader, count, sizeof(uint32_t));
	if (!stacks->spaces || !reserve_threads(reader, count, &stacks->registers, &stacks->stacks))
		return;
	for (size_t i = 0; reader->result == 0 && i < count; i++)
		read_sample(reader, json_array_get(samples, i), stacks);
}

/* Without an `answer`, a frame's status is its module's. */
static void write_frame(struct buffer *out, const struct walking *walking,
			const struct indexed_frame *frame, const struct symd_address *address,
			const struct symd_answer *answer)
{
	struct symd_answer bare = {.status = address->module->status,
				   .reason = address->module->reason};
	struct described_frame site = {
		.pc = frame->pc, .found_by = frame->found_by, .answer = answer ? answer : &bare};
	if (module_of(walking, frame->mapping)) {
		const Symd__Spaces *spaces = walking->spaces;
		site.build_id = bytes_from_wire(spaces->build_ids[spaces->modules[frame->mapping]]);
		site.elf_addr = address_to_elf_addr(address);
		site.has_elf_addr = site.elf_addr != SYMD_NO_ADDRESS;
	}
	json_described_frame(out, &site);
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	struct walking walking;
	int r = walk_samples(request, &walking, err);
	if (r < 0)
		return r;
	const struct symd_address *addresses = frame_addresses(&walking);
	if (!addresses)
		return fail_reply_memory(err);

	const struct indexed_frame *frames = (const void *)walking.frames->data;
	struct answers *slice = walking.args->symbolize ? &request->workspace->answers : NULL;
	json_open(out, "results", '[');
	for (size_t sample = 0, i = 0; sample < sample_count(walking.args); sample++) {
		json_open(out, NULL, '{');
		json_string(out, "stop", stop_name(walking.stops[sample]));
		json_open(out, "frames", '[');
		for (size_t end = i + walking.frame_counts[sample]; i < end && json_has_room(out);
		     i++) {
			size_t at = i % SYMBOLIZE_SLICE_SIZE;
			if (slice && at == 0)
				r = index_symbolize(
					addresses + i,
					MIN(frame_count(&walking) - i, SYMBOLIZE_SLICE_SIZE),
					SYMBOLIZE_FLAGS(walking.args), slice, err);
			if (r < 0)
				return r;
			write_frame(out, &walking, &frames[i], &addresses[i],
				    slice ? &slice->answers.items[at] : NULL);
		}
		json_close(out, "]}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler unwind_stacks_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "spaces samples frame_limit symbolize lines demangle short",
	.read_json = read_json,
	.write_json = write_json,
};
