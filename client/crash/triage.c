#include "crash/triage.h"

DEFINE_OWNED(symd_result, symd_result_free);

static void (*const writers[])(const struct report *report, struct buffer *out) = {
	[REPORT_TEXT] = report_write_text,
	[REPORT_JSON] = report_write_json,
	[REPORT_STACKWALK_JSON] = report_write_stackwalk_json,
};

void kept_results_clear(struct kept_results *kept)
{
	ARRAY_FOREACH(result, &kept->all)
		symd_result_free(*result);
	free(kept->all.items);
}

struct symd_result *keep_result(struct kept_results *kept)
{
	OWNED(symd_result) result = symd_result_new();
	return result && array_push(&kept->all, result) ? MOVE(result) : NULL;
}

/* ---- The facts ---- */

static bool add_lists(struct report *report, const struct symd_snapshot *snapshot)
{
	bool ok = true;
	for (const char *const *warning = snapshot->warnings; ok && *warning; warning++)
		ok = array_push(&report->warnings, *warning);
	for (size_t i = 0; ok && i < snapshot->module_count; i++) {
		const struct symd_loaded_module *loaded = &snapshot->modules[i];
		struct report_module module = {
			.start = loaded->start,
			.end = loaded->end,
			.path = loaded->path,
			.build_id = bytes_of(loaded->build_id, loaded->build_id_size),
			.problem = loaded->problem,
			.is_program = loaded->is_program,
		};
		ok = array_push(&report->modules, module);
	}
	for (size_t i = 0; ok && i < snapshot->thread_count; i++) {
		struct report_thread thread = {
			.tid = snapshot->threads[i].tid,
			.crashed = snapshot->threads[i].crashed,
			.name = snapshot->threads[i].name,
			.registers = snapshot->samples[i].registers,
			.memory = snapshot->samples[i].memory,
		};
		ok = array_push(&report->threads, thread);
	}
	return ok;
}

/* False when memory ran out. */
static bool describe(struct report *report, const struct symd_snapshot *snapshot)
{
	*report = (struct report){
		.arch = arch_find(symd_space_machine(snapshot->space)),
		.pid = snapshot->pid,
		.command = snapshot->command,
		.system = snapshot->system,
		.system_version = snapshot->system_version,
		.cpu_count = snapshot->cpu_count,
		.signal = {.number = snapshot->signal,
			   .has_code = snapshot->has_signal_code,
			   .code = snapshot->signal_code,
			   .has_addr = snapshot->has_fault_addr,
			   .addr = snapshot->fault_addr},
		.truncated = snapshot->truncated,
	};
	report->mappings = symd_space_mappings(snapshot->space, &report->mapping_count);
	return add_lists(report, snapshot);
}

/* ---- The conclusions ---- */

struct asker {
	struct symd *symd;
	struct symd_result *result;
};

static bool find_symbol(void *context, struct symd_module *module, const char *name, uint64_t *ret)
{
	const struct asker *asker = context;
	const struct symd_match *matches;
	size_t count;
	if (symd_find(module, &name, 1, asker->result, &matches, &count, NULL) < 0 || count == 0)
		return false;
	*ret = matches->elf_addr;
	return true;
}

static const char *name_at(void *context, struct symd_address address)
{
	const struct asker *asker = context;
	const struct symd_answer *answer;
	int r = symd_symbolize(asker->symd, &address, 1, SYMD_DEMANGLE | SYMD_NO_LINES,
			       asker->result, &answer, NULL);
	return r < 0 ? NULL : answer->symbol_name;
}

/* A second walk could differ, if an index has become ready meanwhile. So this asks about the frames
 * of the first; those in no module keep their answers. */
static int shorten_names(struct symd *symd, struct report *report, const struct symd_stack *stack,
			 uint32_t flags, struct symd_result *result, const struct symd_answer **ret,
			 struct symd_error *err)
{
	struct symd_address *addresses =
		arena_array(&report->arena, stack->frame_count, sizeof(*addresses));
	struct symd_answer *answers =
		arena_array(&report->arena, stack->frame_count, sizeof(*answers));
	if (!addresses || !answers)
		return fail_memory(err, "making a report");

	const struct report_frame *frames = report->threads.items->frames;
	size_t count = 0;
	for (size_t i = 0; i < stack->frame_count; i++)
		if (frames[i].index)
			addresses[count++] =
				symd_mapping_address(stack->frames[i].mapping, stack->frames[i].pc,
						     stack->frames[i].flags);

	const struct symd_answer *found;
	int r = symd_symbolize(symd, addresses, count, flags | SYMD_SHORT_NAMES, result, &found,
			       err);
	for (size_t i = 0; r == 0 && i < stack->frame_count; i++)
		answers[i] = frames[i].index ? *found++ : stack->answers[i];
	*ret = answers;
	return r;
}

static int conclude(struct symd *symd, struct report *report, const struct symd_stack *first_stack,
		    uint32_t flags, struct symd_error *err)
{
	OWNED(symd_result) names = symd_result_new();
	OWNED(symd_result) scratch = symd_result_new();
	if (!names || !scratch)
		return fail_memory(err, "making a report");

	struct asker asker = {.symd = symd, .result = scratch};
	struct report_lookups lookups = {
		.find_symbol = find_symbol, .name_at = name_at, .context = &asker};
	int r = report_crashed_thread(report)
			? shorten_names(symd, report, first_stack, flags & SYMD_NO_LINES, names,
					&lookups.short_answers, err)
			: 0;
	return r < 0 ? r : report_conclude(report, &lookups, err);
}

int triage(struct symd *symd, const struct symd_snapshot *snapshot,
	   const struct triage_options *options, struct buffer *out, struct symd_error *err)
{
	SCOPED(report) report = {0};
	SCOPED(kept_results) kept = {0};
	struct symd_result *result = keep_result(&kept);
	if (!result || !describe(&report, snapshot))
		return fail_memory(err, "making a report");

	const struct symd_unwind_options how = {
		.size = sizeof(how),
		.frame_limit = options->frame_limit,
		.symbolize = true,
		.symbolize_flags = options->symbolize_flags | SYMD_ELF_ADDRESSES,
	};
	const struct symd_stack *stacks;
	int r = symd_unwind_stacks(symd, snapshot->samples, snapshot->thread_count, &how, result,
				   &stacks, err);
	for (size_t i = 0; r == 0 && i < snapshot->thread_count; i++)
		if (!report_add_stack(&report, &report.threads.items[i], &stacks[i],
				      symd_result_elf_addrs(result, stacks[i].answers)))
			r = fail_memory(err, "making a report");

	if (r == 0)
		r = conclude(symd, &report, stacks, options->symbolize_flags, err);
	if (r == 0 && options->scan)
		r = add_scanned_frames(symd, snapshot->space, &report, options->symbolize_flags,
				       &kept, err);
	if (r == 0 && options->tail_calls)
		r = add_tail_calls(symd, snapshot, &report, options->symbolize_flags, &kept, err);
	if (r == 0 && options->source)
		r = add_source(&report, options, err);
	if (r == 0)
		writers[options->format](&report, out);
	return r;
}
