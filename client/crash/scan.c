/* Callers for a stack whose unwinding was cut short: the words above its last frame that point just
 * after a call. Such a word may be left from a call that has returned. */
#include "crash/stack_words.h"
#include "crash/triage.h"

#define SCAN_SIZE MIB
#define MAX_SCANNED_FRAMES 256
/* From so many of a thread's words, a walk is tried. */
#define MAX_TRIED_WALKS 32

struct scanned_word {
	uint64_t slot_addr;
	uint64_t word_before; /* as a rule the caller's frame pointer, if it has one */
	struct symd_stack_frame frame;
};

struct thread_scan {
	struct symd *symd;
	struct symd_space *space;
	struct symd_result *result;
	struct report *report;
	struct report_thread *thread;
	ARRAY(struct scanned_word) words;
	ARRAY(struct symd_address) addresses;
	bool met_unknown_code;
};

static void thread_scan_clear(struct thread_scan *scan)
{
	free(scan->words.items);
	free(scan->addresses.items);
}

/* The index of the word after the last return address that the walk has used. */
static size_t skip_unwound(const struct thread_scan *scan, const struct stack_words *stack)
{
	size_t next = 0;
	for (size_t f = 1; f < scan->thread->frame_count; f++) {
		size_t at = next;
		while (at < stack->words.count &&
		       report_code_address(scan->report, stack->words.items[at]) !=
			       scan->thread->frames[f].site.pc)
			at++;
		/* Only the first caller's can be in a register. Any other lies on another stack. */
		if (at == stack->words.count && f > 1)
			return at;
		next = at < stack->words.count ? at + 1 : next;
	}
	return next;
}

static bool list_code_words(struct thread_scan *scan)
{
	const struct arch *arch = scan->report->arch;
	SCOPED(stack_words) stack = {0};
	if (!stack_words_read(&stack, scan->report, scan->thread,
			      scan->thread->registers->values[arch->sp], SCAN_SIZE))
		return false;

	for (size_t i = skip_unwound(scan, &stack); i < stack.words.count; i++) {
		uint64_t pc = report_code_address(scan->report, stack.words.items[i]);
		const struct symd_mapping *mapping = report_mapping_at(scan->report, pc - 1);
		if (!mapping || mapping->flags & SYMD_NOT_EXECUTABLE)
			continue;
		struct scanned_word word = {
			.slot_addr = stack.start + i * arch->word_size,
			.word_before = i ? stack.words.items[i - 1] : 0,
			.frame = {pc, mapping, SYMD_BY_SCAN, SYMD_RETURN_ADDRESS},
		};
		scan->met_unknown_code |= !mapping->module && mapping->problem;
		if (mapping->module && !array_push(&scan->words, word))
			return false;
	}
	return true;
}

static bool list_addresses(struct thread_scan *scan)
{
	scan->addresses.count = 0;
	ARRAY_FOREACH(word, &scan->words)
		if (!array_push(&scan->addresses,
				symd_mapping_address(word->frame.mapping, word->frame.pc,
						     word->frame.flags)))
			return false;
	return true;
}

static int keep_return_addresses(struct thread_scan *scan, struct symd_error *err)
{
	const uint8_t *verdicts;
	if (!list_code_words(scan) || !list_addresses(scan))
		return fail_memory(err, "scanning a stack");
	int r = symd_find_calls(scan->symd, scan->addresses.items, scan->words.count, scan->result,
				&verdicts, err);
	size_t kept = 0;
	for (size_t i = 0; r == 0 && i < scan->words.count && kept < MAX_SCANNED_FRAMES; i++) {
		scan->met_unknown_code |= verdicts[i] == SYMD_CALLS_UNKNOWN;
		if (verdicts[i] == SYMD_AFTER_CALL)
			scan->words.items[kept++] = scan->words.items[i];
	}
	scan->words.count = kept;
	return r;
}

/* Drops the words after `first` that are not frames of `stack`, if all its frames are words. */
static bool keep_chain(struct thread_scan *scan, size_t first, const struct symd_stack *stack)
{
	struct scanned_word *words = scan->words.items;
	size_t matched = 1;
	for (size_t i = first + 1; i < scan->words.count && matched < stack->frame_count; i++)
		matched += words[i].frame.pc == stack->frames[matched].pc;
	if (stack->stop != SYMD_END_OF_STACK || matched < stack->frame_count)
		return false;

	matched = 1;
	for (size_t i = first + 1; matched < stack->frame_count; i++)
		if (words[i].frame.pc == stack->frames[matched].pc)
			words[first + matched++] = words[i];
	scan->words.count = first + matched;
	return true;
}

/* If the rules lead from one of the words to the end of the stack, those between are stale. */
static int drop_stale_words(struct thread_scan *scan, struct symd_error *err)
{
	const struct arch *arch = scan->report->arch;
	struct symd_registers registers[MAX_TRIED_WALKS];
	struct symd_sample samples[MAX_TRIED_WALKS];
	size_t count = MIN(scan->words.count, MAX_TRIED_WALKS);
	for (size_t i = 0; i < count; i++) {
		const struct scanned_word *word = &scan->words.items[i];
		registers[i] = (struct symd_registers){.pc = word->frame.pc - 1,
						       .known = REGISTER_BIT(arch->sp) |
								REGISTER_BIT(arch->fp)};
		registers[i].values[arch->sp] = word->slot_addr + arch->word_size;
		registers[i].values[arch->fp] = word->word_before;
		samples[i] = (struct symd_sample){scan->space, &registers[i], scan->thread->memory};
	}
	const struct symd_stack *stacks;
	int r = count ? symd_unwind_stacks(scan->symd, samples, count, NULL, scan->result, &stacks,
					   err)
		      : 0;
	for (size_t i = 0; r == 0 && i < count && !keep_chain(scan, i, &stacks[i]);)
		i++;
	return r;
}

/* ---- All threads ---- */

static bool append_frames(struct report *report, struct report_thread *thread,
			  const struct scanned_word *words, size_t count,
			  const struct symd_answer *answers, const uint64_t *elf_addrs)
{
	struct report_frame *frames =
		arena_array(&report->arena, thread->frame_count + count, sizeof(*frames));
	if (!frames)
		return false;
	memcpy(frames, thread->frames, thread->frame_count * sizeof(*frames));
	for (size_t i = 0; i < count; i++)
		frames[thread->frame_count++] =
			report_frame_of(report, &words[i].frame, &answers[i], elf_addrs[i]);
	thread->frames = frames;
	return true;
}

static int scan_thread(struct thread_scan *scan, uint32_t flags, struct symd_error *err)
{
	scan->words.count = 0;
	int r = keep_return_addresses(scan, err);
	if (r < 0 || (r = drop_stale_words(scan, err)) < 0 || !scan->words.count)
		return r;
	if (!list_addresses(scan))
		return fail_memory(err, "scanning a stack");

	const struct symd_answer *answers;
	r = symd_symbolize(scan->symd, scan->addresses.items, scan->words.count,
			   flags | SYMD_ELF_ADDRESSES, scan->result, &answers, err);
	if (r == 0 &&
	    !append_frames(scan->report, scan->thread, scan->words.items, scan->words.count,
			   answers, symd_result_elf_addrs(scan->result, answers)))
		return fail_memory(err, "scanning a stack");
	return r;
}

int add_scanned_frames(struct symd *symd, struct symd_space *space, struct report *report,
		       uint32_t symbolize_flags, struct kept_results *kept, struct symd_error *err)
{
	SCOPED(thread_scan) scan = {.symd = symd, .space = space, .report = report};
	ARRAY_FOREACH(thread, &report->threads) {
		if (thread->stop == SYMD_END_OF_STACK || thread->stop == SYMD_FRAME_LIMIT)
			continue;
		scan.thread = thread;
		scan.result = keep_result(kept);
		int r = scan.result ? scan_thread(&scan, symbolize_flags, err)
				    : fail_memory(err, "scanning a stack");
		if (r < 0)
			return r;
	}
	const char *warning = "the scan passed over code whose calls are not known: that takes its "
			      "binary, for x86-64 or AArch64";
	if (scan.met_unknown_code && !array_push(&report->warnings, warning))
		return fail_memory(err, "scanning a stack");
	return 0;
}
