#include "crash/minidump.h"

#include "crash/report.h"
#include "index/symbolize.h"
#include "snapshot/minidump.h"
#include "unwind/lockstep.h"

/* Of all the modules, and of all the frames: one module can be listed again and again. */
#define MAX_SEGMENTS ((size_t)1 << 18)
#define MAX_CALLS (8 * REPORT_MAX_FRAMES)

#define fail_report_memory(err) fail_memory(err, "making a report")

struct maker {
	struct snapshot *snapshot;
	struct report report;
	/* The `context` of a module's mappings is the symd_module that answers for them. */
	mapping_array mappings;
	size_t segment_count;
	struct symd_module no_module;

	ARRAY(struct code_mapping) code;
	ARRAY(const struct symd_mapping *) code_sources; /* one for each of `code` */

	/* Of all the threads in turn. */
	ARRAY(struct symd_stack_frame) frames;
	ARRAY(struct symd_address) addresses;
	struct answers answers;

	struct answers short_answers; /* of the crashed thread */
	struct answers scratch;
};

static void maker_clear(struct maker *m)
{
	report_clear(&m->report);
	free(m->mappings.items);
	free(m->code.items);
	free(m->code_sources.items);
	free(m->frames.items);
	free(m->addresses.items);
	answers_clear(&m->answers);
	answers_clear(&m->short_answers);
	answers_clear(&m->scratch);
}

uint32_t minidump_report_parts(void)
{
	return symbolize_parts(SYMD_DEMANGLE) | symbolize_parts(SYMD_SHORT_NAMES) |
	       PART_BIT(PART_UNWIND);
}

/* ---- Modules ---- */

/* Fills `ret` with the index as it lies at the module's start. Without segments nothing says where
 * that is, and it gets only a status. */
static int place(struct maker *m, const struct snapshot_module *module,
		 const struct symd_module *index, struct symd_module *ret, struct symd_error *err)
{
	const struct part *part = index ? index->parts[PART_SYMBOLS] : NULL;
	size_t count = part ? part->symbols.segment_count : 0;
	m->segment_count += count;
	if (m->segment_count > MAX_SEGMENTS)
		return fail(err, E2BIG, "its modules have more than %zu segments", MAX_SEGMENTS);
	struct symd_segment *segments = arena_array(&m->report.arena, count + 1, sizeof(*segments));
	if (!segments)
		return fail_report_memory(err);
	for (size_t i = 0; i < count; i++)
		segments[i] = part->symbols.segments[i];

	*ret = m->no_module;
	if (index && minidump_place_module(module, segments, count)) {
		*ret = *index;
		ret->segments = segments;
		ret->segment_count = count;
	} else if (index && index->status != SYMD_OK) {
		ret->status = index->status;
	}
	return 0;
}

static const char *why_unplaced(const struct snapshot_module *module,
				const struct symd_module *index)
{
	if (!module->has_identity)
		return "the minidump has no build id for it";
	if (!index)
		return "nothing in the minidump points into it, so it was not looked up";
	return index->reason ? index->reason : "no file of it was found";
}

static int add_module(struct maker *m, const struct snapshot_module *module,
		      const struct symd_module *index, struct symd_error *err)
{
	struct symd_module *placed = arena_alloc(&m->report.arena, sizeof(*placed));
	int r = placed ? place(m, module, index, placed, err) : fail_report_memory(err);
	if (r < 0)
		return r;

	struct report_module listed = {
		.start = module->start,
		.end = module->end,
		.path = module->path,
		.build_id = buffer_bytes(&module->identity.build_id),
		.problem = placed->segments ? NULL : why_unplaced(module, index),
		.is_program = module->start == m->snapshot->entry_addr,
	};
	struct symd_mapping whole = {.module = placed->segments ? placed : NULL,
				     .path = listed.path,
				     .problem = listed.problem,
				     .context = placed};
	if (!array_push(&m->report.modules, listed) ||
	    !minidump_map_module(module, whole, &m->mappings))
		return fail_report_memory(err);

	const char *lack = listed.problem ? listed.problem : placed->reason;
	return lack && !module->is_unused
		       ? snapshot_warn(m->snapshot, err, "%s: %s", module->path, lack)
		       : 0;
}

static int map_regions(struct maker *m, const struct symd_module *const *indexes,
		       struct symd_error *err)
{
	ARRAY_FOREACH(region, &m->snapshot->regions) {
		const struct snapshot_module *module =
			region->path ? &m->snapshot->modules.items[region->module_index] : NULL;
		int r = 0;
		if (module && module->first == region)
			r = add_module(m, module, indexes[region->module_index], err);
		else if (!module && !array_push(&m->mappings, minidump_map_region(region)))
			r = fail_report_memory(err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* ---- The facts ---- */

/* False when memory ran out. */
static bool describe(struct maker *m)
{
	struct snapshot *snapshot = m->snapshot;
	struct report *report = &m->report;
	report->arch = snapshot->arch;
	report->pid = snapshot->pid;
	report->command = snapshot->command;
	report->signal = (struct report_signal){.number = snapshot->signal,
						.has_code = snapshot->has_signal_code,
						.code = snapshot->signal_code,
						.has_addr = snapshot->has_fault_addr,
						.addr = snapshot->fault_addr};
	report->truncated = snapshot->truncated;
	report->mappings = m->mappings.items;
	report->mapping_count = m->mappings.count;

	bool ok = true;
	ARRAY_FOREACH(warning, &snapshot->warnings)
		ok = ok && array_push(&report->warnings, *warning);
	ARRAY_FOREACH(thread, &snapshot->threads) {
		struct report_thread listed = {.tid = thread->tid,
					       .crashed = thread->crashed,
					       .name = thread->name,
					       .registers = &thread->registers,
					       .memory = snapshot_memory(snapshot)};
		ok = ok && array_push(&report->threads, listed);
	}
	return ok;
}

/* ---- Unwinding ---- */

static bool list_code(struct maker *m)
{
	ARRAY_FOREACH(mapping, &m->mappings) {
		if (mapping->flags & SYMD_NOT_EXECUTABLE)
			continue;
		struct code_mapping code = {
			.start = mapping->start,
			.end = mapping->end,
			.kind = mapping->path ? MAPPING_UNAVAILABLE : MAPPING_ANONYMOUS,
		};
		if (mapping->module)
			code_mapping_attach(&code, m->report.arch, mapping->module,
					    index_place_code(mapping->module, mapping->file_offset,
							     code.end - code.start));
		if (!array_push(&m->code, code) || !array_push(&m->code_sources, mapping))
			return false;
	}
	return true;
}

static bool add_frame(struct maker *m, const struct indexed_frame *walked)
{
	const struct symd_mapping *mapping =
		walked->mapping == NO_MAPPING ? NULL : m->code_sources.items[walked->mapping];
	struct symd_stack_frame frame = {
		.pc = walked->pc,
		.mapping = mapping,
		.found_by = walked->found_by,
		.flags = walked->is_return_address ? SYMD_RETURN_ADDRESS : 0,
	};
	struct symd_address address = {
		.module = mapping && mapping->context ? mapping->context : &m->no_module,
		.address = mapping ? frame.pc - mapping->start + mapping->file_offset : 0,
		.flags = frame.flags | SYMD_FILE_OFFSET,
	};
	return array_push(&m->frames, frame) && array_push(&m->addresses, address);
}

static bool is_past_limit(const struct maker *m)
{
	return m->frames.count > REPORT_MAX_FRAMES || m->answers.frames.count > MAX_CALLS;
}

static bool take_stack(void *context, size_t sample, const struct walked_stack *stack)
{
	struct maker *m = context;
	m->report.threads.items[sample].frame_count = stack->frame_count;
	m->report.threads.items[sample].stop = stack->stop;
	size_t first = m->frames.count;
	for (size_t i = 0; i < stack->frame_count; i++)
		if (!add_frame(m, &stack->frames[i]))
			return false;
	return answers_append(&m->answers, m->addresses.items + first, stack->frame_count,
			      SYMD_DEMANGLE) &&
	       !is_past_limit(m);
}

static int unwind(struct maker *m, struct symd_error *err)
{
	struct report *report = &m->report;
	struct code_sample *samples =
		arena_array(&report->arena, report->threads.count, sizeof(*samples));
	if (!samples || !list_code(m))
		return fail_report_memory(err);

	struct code_space space = {
		.arch = report->arch, .mappings = m->code.items, .mapping_count = m->code.count};
	for (size_t i = 0; i < report->threads.count; i++)
		samples[i] = (struct code_sample){.space = &space,
						  .registers = report->threads.items[i].registers,
						  .memory = report->threads.items[i].memory};
	struct stack_batch batch = {
		.samples = samples,
		.sample_count = report->threads.count,
		.frame_limit = DEFAULT_FRAME_LIMIT,
		.sink = take_stack,
		.context = m,
	};
	bool walked = lockstep_walk(&batch, &report->arena);
	if (is_past_limit(m))
		return fail(err, E2BIG, "its stacks have more than %zu frames", REPORT_MAX_FRAMES);
	return walked ? 0 : fail_report_memory(err);
}

static bool add_stacks(struct maker *m)
{
	answers_find_frames(&m->answers);
	size_t first = 0;
	ARRAY_FOREACH(thread, &m->report.threads) {
		struct symd_stack stack = {.frames = m->frames.items + first,
					   .answers = m->answers.answers.items + first,
					   .frame_count = (uint32_t)thread->frame_count,
					   .stop = thread->stop};
		uint64_t elf_addrs[DEFAULT_FRAME_LIMIT];
		for (size_t i = 0; i < stack.frame_count; i++)
			elf_addrs[i] = address_to_elf_addr(&m->addresses.items[first++]);
		if (!report_add_stack(&m->report, thread, &stack, elf_addrs))
			return false;
	}
	return true;
}

/* ---- The conclusions ---- */

static bool find_symbol(UNUSED void *context, struct symd_module *module, const char *name,
			uint64_t *ret)
{
	AUTO_FREE match_array matches = {0};
	if (!symbols_find(&module->parts[PART_SYMBOLS]->symbols, bytes_of(name, strlen(name)), 0,
			  &matches) ||
	    !matches.count)
		return false;
	*ret = matches.items->elf_addr;
	return true;
}

static const char *name_at(void *context, struct symd_address address)
{
	struct answers *scratch = context;
	int r = index_symbolize(&address, 1, SYMD_DEMANGLE | SYMD_NO_LINES, scratch, NULL);
	return r < 0 ? NULL : scratch->answers.items->symbol_name;
}

static int conclude(struct maker *m, struct symd_error *err)
{
	int r = index_symbolize(m->addresses.items, m->report.threads.items->frame_count,
				SYMD_SHORT_NAMES, &m->short_answers, err);
	struct report_lookups lookups = {.short_answers = m->short_answers.answers.items,
					 .find_symbol = find_symbol,
					 .name_at = name_at,
					 .context = &m->scratch};
	return r < 0 ? r : report_conclude(&m->report, &lookups, err);
}

int minidump_report(struct snapshot *snapshot, const struct symd_module *const *indexes,
		    size_t output_limit, struct buffer *out, struct symd_error *err)
{
	SCOPED(maker) m = {.snapshot = snapshot,
			   .report.output_limit = output_limit,
			   .no_module.status = SYMD_UNKNOWN_MODULE};
	int r = map_regions(&m, indexes, err);
	if (r == 0)
		r = describe(&m) ? unwind(&m, err) : fail_report_memory(err);
	if (r == 0)
		r = add_stacks(&m) ? conclude(&m, err) : fail_report_memory(err);
	if (r == 0)
		report_write_json(&m.report, out);
	return r;
}
