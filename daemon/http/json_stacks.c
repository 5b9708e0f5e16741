/* The forms of requests that take registers and stacks: unwind-steps and unwind-stacks. */
#include "daemon/http/json_forms.h"
#include "proto/unwinding.h"
#include "render/answer.h"
#include "unwind/rules.h"

static const struct arch *read_machine(struct reader *reader, json_t *object)
{
	const char *name = json_string_value(json_object_get(object, "machine"));
	const struct arch *arch = name ? arch_named(name) : NULL;
	if (!arch)
		reader_fail(reader, "\"machine\" must be x86-64, aarch64, i386 or riscv64");
	return arch;
}

/* False if the machine has no such register. */
static bool set_register(const struct arch *arch, const char *name, uint64_t value,
			 struct symd_registers *registers)
{
	for (unsigned column = 0; column < arch->register_count; column++) {
		if (strcasecmp(name, arch_register_name(arch, column)) == 0) {
			registers->values[column] = value;
			registers->known |= REGISTER_BIT(column);
			return true;
		}
	}
	return false;
}

static struct symd_registers read_registers(struct reader *reader, json_t *object,
					    const struct arch *arch)
{
	struct symd_registers registers = {0};
	bool has_pc = false;
	const char *name;
	json_t *member;
	json_object_foreach(object, name, member) {
		uint64_t value = read_address(reader, member, "a register");
		bool is_pc = strcasecmp(name, "pc") == 0 ||
			     strcasecmp(name, arch_register_name(arch, arch->pc_column)) == 0;
		has_pc |= is_pc;
		if (is_pc)
			registers.pc = value;
		else if (!set_register(arch, name, value, &registers))
			reader_fail(reader, "\"%.64s\" is no general register of %s", name,
				    arch->name);
	}
	if (!has_pc)
		reader_fail(reader, "\"registers\" must be an object that has \"pc\"");
	return registers;
}

static bool reserve_threads(struct reader *reader, size_t count, Symd__Registers **registers,
			    Symd__StackCopies **stacks)
{
	*registers = reader_message(reader, &symd__registers__descriptor);
	*stacks = reader_message(reader, &symd__stack_copies__descriptor);
	if (!*registers || !*stacks)
		return false;
	(*registers)->pcs = reader_alloc(reader, count, sizeof(uint64_t));
	(*registers)->known = reader_alloc(reader, count, sizeof(uint64_t));
	(*registers)->values = reader_alloc(reader, count, SYMD_MAX_REGISTERS * sizeof(uint64_t));
	(*stacks)->addresses = reader_alloc(reader, count, sizeof(uint64_t));
	(*stacks)->contents = reader_alloc(reader, count, sizeof(ProtobufCBinaryData));
	return reader->result == 0;
}

static void read_thread(struct reader *reader, json_t *object, const struct arch *arch,
			Symd__Registers *columns, Symd__StackCopies *stacks)
{
	struct symd_registers registers =
		read_registers(reader, json_object_get(object, "registers"), arch);
	registers_append(columns, &registers, UINT64_MAX);

	json_t *stack = json_object_get(object, "stack");
	read_object(reader, stack, "\"stack\"", "address bytes");
	stacks->addresses[stacks->n_addresses++] =
		read_address(reader, json_object_get(stack, "address"), "a stack's \"address\"");
	stacks->contents[stacks->n_contents++] = bytes_to_wire(
		read_base64(reader, json_object_get(stack, "bytes"), "a stack's \"bytes\""));
}

/* ---- One step ---- */

static void read_place(struct reader *reader, json_t *frame, Symd__Addresses *batch)
{
	read_object(reader, frame, "a frame",
		    "build_id address offset return_address registers stack");
	batch->modules[batch->n_modules++] =
		read_module(reader, json_object_get(frame, "build_id"));
	batch->addresses[batch->n_addresses++] =
		read_address(reader, json_object_get(frame, "address"), "a frame's \"address\"");
	batch->flags.data[batch->flags.len++] =
		(read_switch(reader, frame, "offset", false) ? SYMD_FILE_OFFSET : 0) |
		(read_switch(reader, frame, "return_address", false) ? SYMD_RETURN_ADDRESS : 0);
}

static void read_step(struct reader *reader, json_t *object, Symd__Request *request)
{
	Symd__UnwindStepsRequest *step = request->unwind_steps;
	const struct arch *arch = read_machine(reader, object);
	json_t *frames = json_object_get(object, "frames");
	size_t count = read_array(reader, frames, "frames");
	step->address_bits = read_number(reader, object, "address_bits");

	Symd__Addresses *batch = step->batch = reader_message(reader, &symd__addresses__descriptor);
	if (!arch || !batch || !reserve_threads(reader, count, &step->registers, &step->stacks))
		return;
	batch->addresses = reader_alloc(reader, count, sizeof(uint64_t));
	batch->modules = reader_alloc(reader, count, sizeof(uint32_t));
	batch->flags.data = reader_alloc(reader, count, 1);
	for (size_t i = 0; reader->result == 0 && i < count; i++) {
		read_place(reader, json_array_get(frames, i), batch);
		read_thread(reader, json_array_get(frames, i), arch, step->registers, step->stacks);
	}
	batch->build_ids = reader->build_ids;
	batch->n_build_ids = reader->module_count;
}

static void write_caller(struct buffer *out, const struct symd_module *index,
			 const struct symd_registers *caller)
{
	const struct arch *arch = arch_of_target(&index->parts[PART_UNWIND]->unwind.target);
	json_open(out, "registers", '{');
	json_address(out, "pc", caller->pc);
	for (unsigned column = 0; column < arch->register_count; column++)
		if (caller->known & REGISTER_BIT(column))
			json_address(out, arch_register_name(arch, column), caller->values[column]);
	json_close(out, "}");
}

static bool write_step(struct call *call, struct buffer *out)
{
	const Symd__Addresses *batch = call->request->unwind_steps->batch;
	const Symd__UnwindStepsReply *reply = call->reply.unwind_steps;
	json_open(out, "results", '[');
	for (size_t i = 0, next_value = 0; i < batch->n_addresses; i++) {
		const struct symd_module *index = &call->needs[batch->modules[i]].index;
		struct symd_registers caller;
		registers_take(reply->callers, i, &next_value, &caller);
		json_open(out, NULL, '{');
		json_string(out, "status", status_name(reply->statuses.data[i]));
		json_string(out, "reason", rules_reason(index, reply->statuses.data[i]));
		if (reply->stops.data[i] == SYMD_GOES_ON) {
			json_string(out, "found_by", found_by_name(reply->found_by.data[i]));
			write_caller(out, index, &caller);
		} else {
			json_string(out, "stop", stop_name(reply->stops.data[i]));
		}
		json_close(out, "}");
	}
	json_close(out, "]");
	return true;
}

/* ---- Whole stacks ---- */

static void read_mapping(struct reader *reader, json_t *mapping, Symd__Spaces *spaces)
{
	read_object(reader, mapping, "a mapping", "start end offset build_id");
	json_t *offset = json_object_get(mapping, "offset");
	json_t *build_id = json_object_get(mapping, "build_id");
	spaces->starts[spaces->n_starts++] =
		read_address(reader, json_object_get(mapping, "start"), "a mapping's \"start\"");
	spaces->ends[spaces->n_ends++] =
		read_address(reader, json_object_get(mapping, "end"), "a mapping's \"end\"");
	spaces->file_offsets[spaces->n_file_offsets++] =
		offset ? read_address(reader, offset, "a mapping's \"offset\"") : 0;
	uint32_t no_module = build_id ? WIRE_UNKNOWN_MODULE : WIRE_ANONYMOUS_CODE;
	spaces->modules[spaces->n_modules++] =
		!build_id || json_is_null(build_id) ? no_module : read_module(reader, build_id);
}

static Symd__Spaces *reserve_spaces(struct reader *reader, json_t *list)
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
	spaces->modules = reader_alloc(reader, mapping_count, sizeof(uint32_t));
	return reader->result == 0 ? spaces : NULL;
}

static Symd__Spaces *read_spaces(struct reader *reader, json_t *list)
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

static void read_sample(struct reader *reader, json_t *sample, Symd__UnwindStacksRequest *stacks)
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

static void read_stacks(struct reader *reader, json_t *object, Symd__Request *request)
{
	Symd__UnwindStacksRequest *stacks = request->unwind_stacks;
	stacks->frame_limit = read_number(reader, object, "frame_limit");
	stacks->symbolize = read_switch(reader, object, "symbolize", true);
	stacks->no_lines = !read_switch(reader, object, "lines", true);
	stacks->demangle = read_switch(reader, object, "demangle", true);
	stacks->spaces = read_spaces(reader, json_object_get(object, "spaces"));

	json_t *samples = json_object_get(object, "samples");
	size_t count = read_array(reader, samples, "samples");
	stacks->sample_spaces = reader_alloc(reader, count, sizeof(uint32_t));
	if (!stacks->spaces || !reserve_threads(reader, count, &stacks->registers, &stacks->stacks))
		return;
	for (size_t i = 0; reader->result == 0 && i < count; i++)
		read_sample(reader, json_array_get(samples, i), stacks);
}

/* Unless it was symbolized, a frame's status is its module's. */
static void write_frame(struct call *call, struct buffer *out, size_t i,
			const struct symd_answer *answer)
{
	const Symd__Spaces *spaces = call->request->unwind_stacks->spaces;
	const Symd__UnwindStacksReply *reply = call->reply.unwind_stacks;
	struct symd_answer bare = {.status = SYMD_UNKNOWN_MODULE};
	struct stack_site site = {.pc = reply->pcs[i],
				  .found_by = reply->found_by.data[i],
				  .answer = answer ? answer : &bare};

	uint32_t mapping = reply->mappings[i];
	if (mapping < spaces->n_modules && spaces->modules[mapping] < WIRE_UNKNOWN_MODULE) {
		struct symd_module *index = &call->needs[spaces->modules[mapping]].index;
		struct symd_address query = {
			index, site.pc - spaces->starts[mapping] + spaces->file_offsets[mapping],
			SYMD_FILE_OFFSET | reply->flags.data[i]};
		site.build_id = bytes_from_wire(spaces->build_ids[spaces->modules[mapping]]);
		site.has_elf_addr =
			address_resolve(&query, &site.elf_addr, &bare.reason) == SYMD_OK;
		site.elf_addr += reply->flags.data[i] == SYMD_RETURN_ADDRESS;
		bare = (struct symd_answer){.status = index->status, .reason = index->reason};
	}
	json_stack_site(out, &site);
}

static bool write_stacks(struct call *call, struct buffer *out)
{
	const Symd__UnwindStacksReply *reply = call->reply.unwind_stacks;
	const struct symd_answer *answers =
		reply->symbols ? json_answers_of(call, reply->symbols) : NULL;
	json_open(out, "results", '[');
	for (size_t sample = 0, i = 0; sample < reply->n_frame_counts; sample++) {
		json_open(out, NULL, '{');
		json_string(out, "stop", stop_name(reply->stops.data[sample]));
		json_open(out, "frames", '[');
		for (size_t end = i + reply->frame_counts[sample]; i < end && json_has_room(out);
		     i++)
			write_frame(call, out, i, answers ? &answers[i] : NULL);
		json_close(out, "]}");
	}
	json_close(out, "]");
	return answers || !reply->symbols;
}

const struct json_form stack_forms[] = {
	{SYMD__REQUEST__BODY_UNWIND_STEPS, "machine frames address_bits", read_step, write_step},
	{SYMD__REQUEST__BODY_UNWIND_STACKS, "spaces samples frame_limit symbolize lines demangle",
	 read_stacks, write_stacks},
	{0},
};
