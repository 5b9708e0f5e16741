#include <inttypes.h>

#include "perf/replay.h"

#define MOST_NAMES 6

int replay_count_switches(struct replay *replay, const struct symd_stack *stacks,
			  struct symd_error *err)
{
	AUTO_ARRAY(struct symd_address) ends = {0};
	for (size_t i = 0; i < replay->walks.count; i++) {
		if (stacks[i].stop != SYMD_STACK_TRUNCATED)
			continue;
		const struct symd_stack_frame *last = &stacks[i].frames[stacks[i].frame_count - 1];
		if (last->mapping && last->mapping->module &&
		    !array_push(&ends, symd_mapping_address(last->mapping, last->pc, last->flags)))
			return fail_memory(err, "reading samples");
	}
	if (!ends.count)
		return 0;
	if (!replay->rules && !(replay->rules = symd_result_new()))
		return fail_memory(err, "reading samples");

	const struct symd_rule_answer *answers;
	int r = symd_unwind_rules(replay->options->symd, ends.items, ends.count, replay->rules,
				  &answers, err);
	for (size_t i = 0; r == 0 && i < ends.count; i++)
		if (answers[i].rule && answers[i].rule->flags & SYMD_STACK_SWITCH)
			replay->switch_count++;
	return r;
}

static void print_share(const struct replay *replay, uint64_t count, const char *words)
{
	if (count && words)
		console_warn(replay->options->console, "%9" PRIu64 " %5.1f%% %s", count,
			     100 * (double)count / (double)replay->sample_count, words);
}

static void summarize_stacks(struct replay *replay)
{
	static const char *const words[STACK_SOURCE_COUNT] = {
		[SYMD_END_OF_STACK] = "complete",
		[SYMD_STACK_TRUNCATED] =
			"stack-truncated: record more of it, with --call-graph dwarf,32768",
		[SYMD_NO_RULE] = "no-rule: in code with neither unwind rules nor a frame pointer",
		[SYMD_NO_MODULE] = "no-module: in code whose file could not be used",
		[SYMD_MISSING_REGISTER] =
			"missing-register: a rule needs one that was not recorded",
		[SYMD_NO_PROGRESS] = "no-progress: the frames go round in a loop",
		[SYMD_FRAME_LIMIT] = "frame-limit: deeper than 1,024 frames",
		[STACK_BY_KERNEL] =
			"by frame pointers, unchecked: through code that has no unwind rules",
		[STACK_CHAIN_WHOLE] = "complete, by frame pointers",
		[STACK_CHAIN_SKIPS] =
			"skipped callers: code lacks a frame pointer; use --call-graph dwarf",
		[STACK_CHAIN_BROKEN] =
			"broke off: the frame pointers end early; use --call-graph dwarf",
		[STACK_CHAIN_LOST] =
			"without the user's frames, which were deferred and never came",
		[STACK_GUESSED] =
			"may skip callers: by frame pointers, in code whose file is missing",
		[STACK_KERNEL_ONLY] = "in the kernel, with no user's stack",
		[STACK_NONE] = "without callers: record with -g or --call-graph dwarf",
	};
	console_warn(replay->options->console, "%" PRIu64 " samples", replay->sample_count);
	for (size_t i = 0; i < STACK_SOURCE_COUNT; i++) {
		uint64_t switched = i == SYMD_STACK_TRUNCATED ? replay->switch_count : 0;
		print_share(replay, replay->by_source[i] - switched, words[i]);
		print_share(replay, switched,
			    "stack-truncated: the callers are on a goroutine's stack, which perf "
			    "does not copy; record with -g");
	}
}

static bool lacks_debug_information(const struct replay *replay, const struct binary_use *use)
{
	const struct symd_binary *binary = use->mapping.context;
	if (!binary || !binary->module || *binary->path == '[')
		return false;
	return replay->options->symbolize_flags & SYMD_NO_LINES ? use->unnamed_count > 0
								: !use->has_lines;
}

static void summarize_binaries(struct replay *replay)
{
	SCOPED(buffer) names = {0};
	size_t count = 0;
	ARRAY_FOREACH(use, &replay->sites.uses)
		if (lacks_debug_information(replay, use) && count++ < MOST_NAMES)
			buffer_printf(&names, "%s%s", count > 1 ? ", " : "",
				      ((const struct symd_binary *)use->mapping.context)->path);
	if (count > MOST_NAMES)
		buffer_printf(&names, " and %zu more", count - MOST_NAMES);
	if (count)
		console_warn(replay->options->console, "no debug information: %s",
			     buffer_text(&names));
}

static void warn_of_jit_code(const struct replay *replay)
{
	struct console *console = replay->options->console;
	if (replay->unnamed_jit_count)
		console_warn(
			console,
			"warning: %" PRIu64 " samples have JIT code without names, for lack of "
			"a perf map such as /tmp/perf-%u.map; run node with --perf-basic-prof, "
			"java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or "
			".NET with DOTNET_PerfMapEnabled=1",
			replay->unnamed_jit_count, replay->unnamed_jit_pid);
	if (replay->tasks.lacked_clock)
		console_warn(console,
			     "warning: JIT code has its last names only; record with -k mono to "
			     "use a jitdump's times");
}

void replay_summarize(struct replay *replay)
{
	struct console *console = replay->options->console;
	const struct sites *sites = &replay->sites;
	if (!replay->options->quiet) {
		summarize_stacks(replay);
		summarize_binaries(replay);
		if (sites->kernel && sites->kernel->vmlinux_problem &&
		    !(replay->options->symbolize_flags & SYMD_NO_LINES))
			console_warn(console, "the kernel has no source lines: %s",
				     sites->kernel->vmlinux_problem);
	}

	const struct symd_binary *binary;
	for (uint32_t number = 1; (binary = symd_locator_binary(replay->tasks.locator, number));
	     number++) {
		/* It was refused for its inode or its time, and not for its build id. */
		bool is_forcible = binary->problem_code == ESTALE && !binary->build_id_size;
		if (binary->problem)
			console_warn(console, "warning: %s%s", binary->problem,
				     is_forcible ? " (--force uses it)" : "");
	}
	if (!sites->kernel && sites->kernel_problem.code)
		console_warn(console, "warning: the kernel has no names: %s",
			     sites->kernel_problem.message);
	warn_of_jit_code(replay);
	if (!replay->sample_count && replay->selection.filtered_count)
		console_warn(console, "warning: none of the %" PRIu64 " samples passes the filters",
			     replay->selection.filtered_count);
	if (replay->lost_count)
		console_warn(console,
			     "warning: perf lost %" PRIu64
			     " records; record with a larger -m or a lower -F",
			     replay->lost_count);
	if (replay->tasks.facts->cut_short)
		console_warn(console,
			     "warning: the recording is cut short; these are its whole samples");
}
