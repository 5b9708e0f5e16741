#include "unwind/guess.h"

/* A frame pointer further than this above the stack pointer is more likely some other value. */
#define PLAUSIBLE_FRAME_SIZE MIB

bool guess_returns_into_code(const struct code_space *space, uint64_t return_addr)
{
	return code_space_find(space, return_addr - 1) != NO_MAPPING;
}

/* For a function that has not touched the stack, or a call that reached no function. */
static enum symd_stop follow_return_address(const struct code_space *space, struct thread *thread,
					    enum symd_found_by *found_by, enum symd_stop lack)
{
	const struct arch *arch = thread->arch;
	bool call_pushes = arch->link == ARCH_NO_REGISTER;
	uint64_t held;
	if (!thread_get(thread, call_pushes ? arch->sp : arch->link, &held))
		return lack;

	uint64_t pc = strip_signature(held, thread->signature_mask);
	if (call_pushes && !thread_read_word(thread, held, &pc))
		return lack;
	if (!guess_returns_into_code(space, pc))
		return lack;

	if (call_pushes)
		thread_set(thread, arch->sp, held + arch->word_size);
	else
		thread->registers.known &= ~REGISTER_BIT(arch->link);
	thread->registers.pc = pc;
	*found_by = SYMD_BY_RETURN_ADDRESS;
	return SYMD_GOES_ON;
}

/* Any function that keeps no record may have 0 in the register, as the entry routine left it. So
 * that ends a chain only in a module known to have no rule here. A JIT's code has a caller. */
static bool may_be_outermost(const struct code_space *space, uint32_t mapping, enum symd_stop lack)
{
	return lack == SYMD_NO_RULE && space->mappings[mapping].kind != MAPPING_ANONYMOUS;
}

static enum symd_stop follow_frame_pointer(const struct code_space *space, struct thread *thread,
					   enum symd_found_by *found_by, uint32_t mapping,
					   enum symd_stop lack)
{
	const struct arch *arch = thread->arch;
	uint64_t sp;
	uint64_t fp;
	if (!thread_get(thread, arch->sp, &sp) || !thread_get(thread, arch->fp, &fp))
		return lack;

	/* Until a frame record has led here, the register may hold anything, 0 included. */
	bool in_chain = *found_by == SYMD_BY_FRAME_POINTER;
	uint64_t record = fp + (uint64_t)arch->record_offset;
	if (fp == 0)
		return in_chain && may_be_outermost(space, mapping, lack) ? SYMD_END_OF_STACK
									  : lack;
	if (fp % arch->word_size || (record < sp && !in_chain))
		return lack;
	/* A new thread starts out with its creator's frame pointer, in code that has no rule. */
	if (*found_by == SYMD_BY_REGISTERS && record - sp >= PLAUSIBLE_FRAME_SIZE)
		return lack;

	uint64_t caller_fp;
	uint64_t pc;
	if (!thread_read_word(thread, record, &caller_fp) ||
	    !thread_read_word(thread, record + arch->word_size, &pc))
		return record - sp < PLAUSIBLE_FRAME_SIZE ? SYMD_STACK_TRUNCATED : lack;
	pc = strip_signature(pc, thread->signature_mask);
	if (!guess_returns_into_code(space, pc))
		return in_chain && pc == 0 && caller_fp == 0 ? SYMD_END_OF_STACK : lack;

	/* Nothing says where the function saved the other registers. */
	thread->registers.known = 0;
	thread->registers.pc = pc;
	thread_set(thread, arch->fp, caller_fp);
	thread_set(thread, arch->sp, record + 2 * arch->word_size);
	*found_by = SYMD_BY_FRAME_POINTER;
	return SYMD_GOES_ON;
}

enum symd_stop guess_caller(const struct code_space *space, struct thread *thread,
			    enum symd_found_by *found_by, uint32_t mapping, enum symd_stop lack)
{
	bool interrupted = found_interrupted(*found_by);
	if (mapping == NO_MAPPING)
		return interrupted ? follow_return_address(space, thread, found_by, lack) : lack;

	/* Code whose module is missing is probably no leaf, and its stack holds stale addresses. */
	enum symd_stop stop = follow_frame_pointer(space, thread, found_by, mapping, lack);
	if (stop == SYMD_NO_RULE && interrupted)
		return follow_return_address(space, thread, found_by, lack);
	return stop;
}

bool guess_refine_sp(struct thread *thread, const struct symd_rule *rule)
{
	const struct arch *arch = thread->arch;
	const struct symd_register_rule *saved_ra = unwind_rule_column(rule, rule->return_column);
	const struct symd_register_rule *saved_fp = unwind_rule_column(rule, arch->fp);
	if (!arch->record_floats || rule->cfa.recovery != SYMD_OFFSET ||
	    rule->cfa.column != arch->sp || !saved_ra || saved_ra->recovery != SYMD_AT_OFFSET)
		return true;
	if (!saved_fp || saved_fp->recovery != SYMD_AT_OFFSET ||
	    (uint64_t)saved_fp->operand + arch->word_size != (uint64_t)saved_ra->operand)
		return false;

	uint64_t cfa = thread->registers.values[arch->fp] - (uint64_t)saved_fp->operand;
	uint64_t sp = cfa - (uint64_t)rule->cfa.operand;
	if (sp - thread->registers.values[arch->sp] >= PLAUSIBLE_FRAME_SIZE)
		return false;
	thread_set(thread, arch->sp, sp);
	return true;
}
