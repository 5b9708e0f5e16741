#include "crash/report.h"

#include <inttypes.h>
#include <signal.h>

#include "render/answer.h"
#include "render/print.h"

/* A recursion of more turns is shown as its first turn and a count. */
#define MOST_TURNS_SHOWN 3
#define LONGEST_TURN 64

struct backtrace {
	const struct symd_thread *thread;
	const struct symd_stack *stack;
	const uint64_t *elf_addrs; /* of each frame; or SYMD_NO_ADDRESS */
};

static struct described_frame site_at(const struct backtrace *trace, size_t i)
{
	const struct symd_stack_frame *frame = &trace->stack->frames[i];
	const struct symd_mapping *mapping = frame->mapping;
	struct described_frame site = {
		.pc = frame->pc,
		.found_by = frame->found_by,
		.answer = &trace->stack->answers[i],
		/* Anonymous memory has names too, such as "[heap]". */
		.module = mapping && (mapping->module || mapping->problem) ? mapping->path : NULL,
		.problem = mapping ? mapping->problem : NULL,
		.has_elf_addr = trace->elf_addrs[i] != SYMD_NO_ADDRESS,
		.elf_addr = trace->elf_addrs[i],
	};
	if (mapping && mapping->module)
		site.build_id.data = symd_module_build_id(mapping->module, &site.build_id.size);
	return site;
}

/* ---- JSON ---- */

static void json_thread(struct buffer *out, const struct backtrace *trace)
{
	json_open(out, NULL, '{');
	json_number(out, "tid", trace->thread->tid);
	json_string(out, "name", trace->thread->name);
	json_bool(out, "crashed", trace->thread->crashed);
	json_string(out, "stop", symd_stop_name(trace->stack->stop));
	json_open(out, "frames", '[');
	for (size_t i = 0; i < trace->stack->frame_count; i++) {
		struct described_frame site = site_at(trace, i);
		json_described_frame(out, &site);
	}
	json_close(out, "]}");
}

static void json_heading(struct buffer *out, const struct symd_snapshot *snapshot)
{
	json_open(out, NULL, '{');
	json_number(out, "pid", snapshot->pid);
	json_string(out, "command", snapshot->command);
	json_known_number(out, "signal", snapshot->signal);
	if (snapshot->has_fault_addr)
		json_address(out, "fault_address", snapshot->fault_addr);
	if (snapshot->truncated)
		json_bool(out, "truncated", true);
	if (*snapshot->warnings)
		print_list_json(out, "warnings", snapshot->warnings);
	json_open(out, "threads", '[');
}

/* ---- Text ---- */

static void text_function(struct buffer *out, const struct described_frame *site, size_t index)
{
	const struct symd_answer *answer = site->answer;
	if (answer->frame_count == 0) {
		buffer_append_text(out, "??");
		return;
	}
	print_frame(out, &answer->frames[index]);
	if (answer->frame_count == 1 && !answer->frames->file && answer->symbol_name &&
	    site->has_elf_addr && site->elf_addr > answer->symbol_start)
		buffer_printf(out, "+0x%" PRIx64, site->elf_addr - answer->symbol_start);
}

static void text_site(struct buffer *out, const struct described_frame *site, size_t number)
{
	size_t line_start = out->size;
	buffer_printf(out, "  #%-3zu 0x%012" PRIx64 "  ", number, site->pc);
	int indent = (int)(out->size - line_start);
	text_function(out, site, 0);
	for (size_t i = 1; i < site->answer->frame_count; i++) {
		buffer_printf(out, "\n%*sinlined in ", indent, "");
		text_function(out, site, i);
	}

	if (site->module) {
		buffer_append_text(out, "  (");
		text_append_escaped(out, basename(site->module));
		if (site->has_elf_addr)
			buffer_printf(out, "+0x%" PRIx64, site->elf_addr);
		buffer_append_char(out, ')');
	}
	if (site->found_by != SYMD_BY_REGISTERS && site->found_by != SYMD_BY_CFI)
		buffer_printf(out, "  [by %s]", symd_found_by_name(site->found_by));
	buffer_append_char(out, '\n');
}

static void text_stop(struct buffer *out, enum symd_stop stop)
{
	static const char *const words[] = {
		[SYMD_STACK_TRUNCATED] = "the next frame lies in memory that is missing",
		[SYMD_NO_RULE] = "this code has neither unwind rules nor a frame pointer",
		[SYMD_NO_MODULE] = "this address is in no module whose file could be used",
		[SYMD_MISSING_REGISTER] = "the rule needs a register that is lost",
		[SYMD_NO_PROGRESS] = "the frames go round in a loop",
		[SYMD_FRAME_LIMIT] = "there are more frames; raise --max-frames",
	};
	if (stop < COUNT_OF(words) && words[stop])
		buffer_printf(out, "  cut short (%s): %s\n", symd_stop_name(stop), words[stop]);
}

struct recursion {
	size_t length; /* of one turn, in frames */
	size_t turns;
};

/* The recursion from the first frame on that covers the most; or else that frame, once. */
static struct recursion find_recursion(const struct symd_stack_frame *frames, size_t count)
{
	struct recursion best = {.length = 1, .turns = 1};
	for (size_t length = 1; length <= LONGEST_TURN; length++) {
		size_t end = length;
		while (end < count && frames[end].pc == frames[end - length].pc &&
		       frames[end].flags == frames[end - length].flags)
			end++;
		size_t turns = end / length;
		if (turns > MOST_TURNS_SHOWN && turns * length > best.turns * best.length)
			best = (struct recursion){.length = length, .turns = turns};
	}
	return best;
}

static void text_sites(struct buffer *out, const struct backtrace *trace)
{
	for (size_t at = 0, count = trace->stack->frame_count; at < count;) {
		struct recursion run = find_recursion(trace->stack->frames + at, count - at);
		for (size_t i = at; i < at + run.length; i++) {
			struct described_frame site = site_at(trace, i);
			text_site(out, &site, i);
		}
		if (run.length > 1)
			buffer_printf(out, "       the same %zu frames %zu more times\n",
				      run.length, run.turns - 1);
		else if (run.turns > 1)
			buffer_printf(out, "       the same frame %zu more times\n", run.turns - 1);
		at += run.length * run.turns;
	}
}

static void text_thread(struct buffer *out, const struct backtrace *trace)
{
	buffer_printf(out, "\nThread %u", trace->thread->tid);
	if (trace->thread->name) {
		buffer_append_text(out, " \"");
		text_append_escaped(out, trace->thread->name);
		buffer_append_char(out, '"');
	}
	buffer_append_text(out, trace->thread->crashed ? " (crashed)\n" : "\n");
	text_sites(out, trace);
	text_stop(out, trace->stack->stop);
}

static const char *describe_cause(const struct symd_snapshot *snapshot)
{
	static const struct {
		uint32_t signal;
		int code;
		const char *words;
	} causes[] = {
		{SIGSEGV, SEGV_MAPERR, "address not mapped"},
		{SIGSEGV, SEGV_ACCERR, "access not permitted"},
		{SIGSEGV, SI_KERNEL, "general protection fault"},
		{SIGBUS, BUS_ADRALN, "misaligned address"},
		{SIGBUS, BUS_ADRERR, "no memory behind the address"},
		{SIGFPE, FPE_INTDIV, "integer division by zero"},
	};
	for (size_t i = 0; i < COUNT_OF(causes); i++)
		if (causes[i].signal == snapshot->signal && causes[i].code == snapshot->signal_code)
			return causes[i].words;
	return sigdescr_np((int)snapshot->signal);
}

static void text_heading(struct buffer *out, const struct symd_snapshot *snapshot)
{
	buffer_printf(out, "Process %u", snapshot->pid);
	if (snapshot->command) {
		buffer_append_text(out, ": ");
		text_append_escaped(out, snapshot->command);
	}
	if (snapshot->signal) {
		const char *name = sigabbrev_np((int)snapshot->signal);
		buffer_printf(out, "\nEnded by signal %u", snapshot->signal);
		if (name)
			buffer_printf(out, ", SIG%s (%s)", name, describe_cause(snapshot));
	}
	if (snapshot->has_fault_addr)
		buffer_printf(out, ", at address 0x%" PRIx64, snapshot->fault_addr);
	buffer_append_char(out, '\n');
	for (const char *const *warning = snapshot->warnings; *warning; warning++)
		print_line(out, "Warning: %s", *warning);
}

/* ---- Both ---- */

int report_write(struct symd *symd, const struct symd_snapshot *snapshot,
		 const struct report_options *options, struct symd_result *result,
		 struct buffer *out, struct symd_error *err)
{
	struct symd_unwind_options how = {
		.size = sizeof(how),
		.frame_limit = options->frame_limit,
		.symbolize = true,
		.symbolize_flags = options->symbolize_flags | SYMD_ELF_ADDRESSES,
	};
	const struct symd_stack *stacks;
	int r = symd_unwind_stacks(symd, snapshot->samples, snapshot->thread_count, &how, result,
				   &stacks, err);
	if (r < 0)
		return r;

	(options->json ? json_heading : text_heading)(out, snapshot);
	for (size_t i = 0; i < snapshot->thread_count; i++) {
		struct backtrace trace = {
			.thread = &snapshot->threads[i],
			.stack = &stacks[i],
			.elf_addrs = symd_result_elf_addrs(result, stacks[i].answers),
		};
		(options->json ? json_thread : text_thread)(out, &trace);
	}
	if (options->json)
		json_close(out, "]}\n");
	return 0;
}
