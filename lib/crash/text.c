/* The report as text. */
#include <inttypes.h>

#include "base/hash.h"
#include "crash/signals.h"
#include "render/print.h"

/* A recursion of more turns is shown as its first turn and a count. */
#define MOST_TURNS_SHOWN 3
#define LONGEST_TURN 64
#define REGISTERS_PER_LINE 4
#define TAB_WIDTH 8

/* ---- Frames ---- */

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

/* Tabs become spaces, since other control characters are escaped. */
static void text_source_line(struct buffer *out, const char *line)
{
	SCOPED(buffer) text = {0};
	for (; *line; line++) {
		if (*line == '\t')
			buffer_printf(&text, "%*s", (int)(TAB_WIDTH - text.size % TAB_WIDTH), "");
		else
			buffer_append_char(&text, *line);
	}
	print_line(out, "%s", buffer_text(&text));
	out->failed |= text.failed;
}

static void text_excerpt(struct buffer *out, const struct source_excerpt *excerpt, uint32_t line)
{
	for (uint32_t i = 0; i < excerpt->count; i++) {
		uint32_t number = excerpt->first_line + i;
		buffer_printf(out, "       %c %5u  ", number == line ? '>' : ' ', number);
		text_source_line(out, excerpt->lines[i]);
	}
}

static void text_place(struct buffer *out, const struct report_frame *frame)
{
	const struct described_frame *site = &frame->site;
	if (site->module) {
		buffer_append_text(out, "  (");
		text_append_escaped(out, basename(site->module));
		if (site->has_elf_addr || frame->module)
			buffer_printf(out, "+0x%" PRIx64,
				      site->has_elf_addr ? site->elf_addr : frame->module_offset);
		buffer_append_char(out, ')');
	}
	if (site->found_by != SYMD_BY_REGISTERS && site->found_by != SYMD_BY_CFI)
		buffer_printf(out, "  [by %s]", found_by_name(site->found_by));
}

static void text_frame(struct buffer *out, const struct report_frame *frame, size_t number)
{
	const struct symd_answer *answer = frame->site.answer;
	size_t line_start = out->size;
	buffer_printf(out, "  #%-3zu 0x%012" PRIx64 "  ", number, frame->site.pc);
	int indent = (int)(out->size - line_start);
	for (size_t i = 0; i < MAX(answer->frame_count, 1); i++) {
		if (i)
			buffer_printf(out, "%*sinlined in ", indent, "");
		text_function(out, &frame->site, i);
		if (i + 1 >= answer->frame_count)
			text_place(out, frame);
		buffer_append_char(out, '\n');
		if (frame->excerpts && i < answer->frame_count)
			text_excerpt(out, &frame->excerpts[i], answer->frames[i].line);
	}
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
		buffer_printf(out, "  cut short (%s): %s\n", stop_name(stop), words[stop]);
}

static bool is_same_frame(const struct report_frame *a, const struct report_frame *b)
{
	return a->site.pc == b->site.pc && a->is_return_address == b->is_return_address &&
	       (a->site.found_by == SYMD_BY_SCAN) == (b->site.found_by == SYMD_BY_SCAN);
}

struct recursion {
	size_t length; /* of one turn, in frames */
	size_t turns;
};

/* The recursion from the first frame on that covers the most; or else that frame, once. */
static struct recursion find_recursion(const struct report_frame *frames, size_t count)
{
	struct recursion best = {.length = 1, .turns = 1};
	for (size_t length = 1; length <= LONGEST_TURN; length++) {
		size_t end = length;
		while (end < count && is_same_frame(&frames[end], &frames[end - length]))
			end++;
		size_t turns = end / length;
		if (turns > MOST_TURNS_SHOWN && turns * length > best.turns * best.length)
			best = (struct recursion){.length = length, .turns = turns};
	}
	return best;
}

static void text_frames(struct buffer *out, const struct report_frame *frames, size_t at,
			size_t end)
{
	while (at < end) {
		struct recursion run = find_recursion(frames + at, end - at);
		for (size_t i = at; i < at + run.length; i++)
			text_frame(out, &frames[i], i);
		if (run.length > 1)
			buffer_printf(out, "       the same %zu frames %zu more times\n",
				      run.length, run.turns - 1);
		else if (run.turns > 1)
			buffer_printf(out, "       the same frame %zu more times\n", run.turns - 1);
		at += run.length * run.turns;
	}
}

static void text_stack(struct buffer *out, const struct report_thread *thread)
{
	size_t unwound = thread->frame_count;
	while (unwound && thread->frames[unwound - 1].site.found_by == SYMD_BY_SCAN)
		unwound--;
	text_frames(out, thread->frames, 0, unwound);
	text_stop(out, thread->stop);
	text_frames(out, thread->frames, unwound, thread->frame_count);
}

/* ---- Threads ---- */

static void text_registers(struct buffer *out, const struct arch *arch,
			   const struct symd_registers *registers)
{
	buffer_append_text(out, "\nRegisters");
	for (unsigned i = 0, shown = 0; i <= arch->register_count; i++) {
		bool is_pc = i == arch->register_count;
		if (is_pc || registers->known & REGISTER_BIT(i))
			buffer_printf(
				out, "%s  %4s %0*" PRIx64, shown++ % REGISTERS_PER_LINE ? "" : "\n",
				arch_register_name(arch, is_pc ? arch->pc_column : i),
				2 * arch->word_size, is_pc ? registers->pc : registers->values[i]);
	}
	buffer_append_char(out, '\n');
}

static bool have_same_stack(const struct report_thread *a, const struct report_thread *b)
{
	if (a->crashed || b->crashed || a->stop != b->stop || a->frame_count != b->frame_count)
		return false;
	for (size_t i = 0; i < a->frame_count; i++)
		if (!is_same_frame(&a->frames[i], &b->frames[i]))
			return false;
	return true;
}

static uint64_t hash_stack(const struct report_thread *thread)
{
	uint64_t state[2] = {thread->stop};
	for (size_t i = 0; i < thread->frame_count; i++) {
		state[1] = thread->frames[i].site.pc;
		state[0] = hash_bytes(state, sizeof(state));
	}
	return state[0] | 1;
}

/* A thread's place among those that have its stack. */
struct group_link {
	bool follows_another;
	size_t next; /* or 0 */
};

/* NULL when memory ran out. */
static struct group_link *group_threads(const struct report *report)
{
	const struct report_thread *threads = report->threads.items;
	SCOPED(int_map) latest = {0}; /* by a stack's hash, 1 more than the index of a thread */
	AUTO_FREE struct group_link *links = calloc(report->threads.count + 1, sizeof(*links));
	for (size_t i = 0; links && i < report->threads.count; i++) {
		uint64_t *number = int_map_at(&latest, hash_stack(&threads[i]));
		if (!number)
			return NULL;
		links[i].follows_another =
			*number && have_same_stack(&threads[*number - 1], &threads[i]);
		if (links[i].follows_another)
			links[*number - 1].next = i;
		*number = i + 1;
	}
	return MOVE(links);
}

static bool have_same_name(const struct report_thread *a, const struct report_thread *b)
{
	return a->name && b->name ? strcmp(a->name, b->name) == 0 : a->name == b->name;
}

/* Such as `5-8, 12 "worker", 9 "timer"`. Returns how many threads those are. */
static size_t text_group(struct buffer *out, const struct report_thread *threads,
			 const struct group_link *links, size_t at)
{
	for (size_t count = 1, run = 0;; at = links[at].next, count++) {
		const struct report_thread *thread = &threads[at];
		const struct report_thread *next = links[at].next ? &threads[links[at].next] : NULL;
		bool shares_name = next && have_same_name(thread, next);
		bool run_goes_on = shares_name && next->tid == thread->tid + 1;
		if (!run || !run_goes_on)
			buffer_printf(out, "%s%u", run ? "-" : count > 1 ? ", " : "", thread->tid);
		run = run_goes_on ? run + 1 : 0;
		if (thread->name && !shares_name) {
			buffer_append_text(out, " \"");
			text_append_escaped(out, thread->name);
			buffer_append_char(out, '"');
		}
		if (!next)
			return count;
	}
}

static void text_threads(struct buffer *out, const struct report *report)
{
	AUTO_FREE struct group_link *links = group_threads(report);
	out->failed |= !links;
	for (size_t i = 0; links && i < report->threads.count; i++) {
		const struct report_thread *thread = &report->threads.items[i];
		if (links[i].follows_another)
			continue;
		buffer_append_text(out, links[i].next ? "\nThreads " : "\nThread ");
		size_t count = text_group(out, report->threads.items, links, i);
		if (count > 1)
			buffer_printf(out, " (%zu threads with this stack)", count);
		buffer_append_text(out, thread->crashed ? " (crashed)\n" : "\n");
		text_stack(out, thread);
		if (thread->crashed)
			text_registers(out, report->arch, thread->registers);
	}
}

/* ---- The process ---- */

static void text_signal(struct buffer *out, const struct report_signal *signal)
{
	char name[SIGNAL_NAME_SIZE];
	buffer_printf(out, "signal %u, %s", signal->number, signal_name(signal->number, name));
	if (signal_cause(signal))
		buffer_printf(out, " (%s)", signal_cause(signal));
	if (signal->has_addr)
		buffer_printf(out, ", at address 0x%" PRIx64, signal->addr);
	if (signal_code_name(signal))
		buffer_printf(out, "; code %s", signal_code_name(signal));
	else if (signal->has_code)
		buffer_printf(out, "; code %d", signal->code);
}

static void text_heading(struct buffer *out, const struct report *report)
{
	print_line(out, "Process %u%s%s", report->pid, report->command ? ": " : "",
		   report->command ? report->command : "");
	if (report->signal.number) {
		buffer_append_text(out, "Ended by ");
		text_signal(out, &report->signal);
		buffer_append_char(out, '\n');
	}
	if (report->first_fault.number) {
		buffer_printf(out, "First fault, in frame #%zu: ", report->fault_frame);
		text_signal(out, &report->first_fault);
		buffer_append_char(out, '\n');
	}
	if (report->message)
		print_line(out, "Message: %s", report->message);
	if (report->signature)
		print_line(out, "Signature: %s", report->signature);
	ARRAY_FOREACH(warning, &report->warnings)
		print_line(out, "Warning: %s", *warning);
}

static void text_modules(struct buffer *out, const struct report *report)
{
	const char *heading = "\nModules that lack symbols or lines\n";
	ARRAY_FOREACH(module, &report->modules) {
		if (module->status == SYMD_OK && (module->has_frames || !module->problem))
			continue;
		buffer_printf(out, "%s  ", heading);
		heading = "";
		text_append_escaped(out, module->path);
		buffer_append_text(out, module->build_id.size ? ", build id " : "");
		text_append_hex(out, module->build_id);
		const char *reason = module->problem ? module->problem : module->reason;
		print_line(out, " (%s)%s%s", report_module_status(module), reason ? ": " : "",
			   reason ? reason : "");
	}
}

void report_write_text(const struct report *report, struct buffer *out)
{
	text_heading(out, report);
	text_threads(out, report);
	text_modules(out, report);
}
