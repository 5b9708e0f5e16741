#include "unwind/walk.h"

/* The fewest bits that Linux gives AArch64's virtual addresses, short of expert options. */
#define MIN_ADDRESS_BITS 39
/* A frame pointer further than this above the stack pointer is more likely some other value. */
#define PLAUSIBLE_FRAME_SIZE MIB

/* A signature lies above the bits that any address of the process uses. */
uint64_t sample_signature_mask(const struct code_sample *sample)
{
	const struct code_space *space = sample->space;
	const struct arch *arch = space->arch;
	if (!arch->signs_returns)
		return arch->mode_bits;

	const struct symd_registers *registers = sample->registers;
	uint64_t used = registers->known & REGISTER_BIT(arch->sp) ? registers->values[arch->sp] : 0;
	used |= MAX(code_space_end(space), 1) - 1;
	return signature_mask_for(arch, used >> 55 ? 0 : MAX(bit_width(used), MIN_ADDRESS_BITS));
}

void walk_start(struct walk *walk, const struct code_sample *sample, struct indexed_frame *frames,
		uint32_t frame_limit)
{
	const struct arch *arch = sample->space->arch;
	walk->space = sample->space;
	walk->frames = frames;
	walk->frame_count = 0;
	walk->frame_limit = frame_limit;
	walk->found_by = SYMD_BY_REGISTERS;
	walk->descent_count = 0;

	struct thread *thread = &walk->thread;
	thread->arch = arch;
	thread->memory = sample->memory;
	thread->lacked_register = false;
	memcpy(&thread->registers, sample->registers,
	       offsetof(struct symd_registers, values) + arch->register_count * sizeof(uint64_t));
	thread->signature_mask = sample_signature_mask(sample);
}

/* Whether a frame so found was stopped where it stood, rather than in a call. */
static bool found_interrupted(enum symd_found_by found_by)
{
	return found_by == SYMD_BY_REGISTERS || found_by == SYMD_BY_SIGNAL_FRAME;
}

/* ---- Guessing the caller of code that has no rule ---- */

/* A guess counts only if it leads back into code. */
static bool returns_into_code(const struct code_space *space, uint64_t return_addr)
{
	return code_space_find(space, return_addr - 1) != NO_MAPPING;
}

/* For a function that has not touched the stack, or a call that reached no function. */
static enum symd_stop follow_return_address(struct walk *walk, enum symd_stop lack)
{
	struct thread *thread = &walk->thread;
	const struct arch *arch = thread->arch;
	bool call_pushes = arch->link == ARCH_NO_REGISTER;
	uint64_t held;
	if (!thread_get(thread, call_pushes ? arch->sp : arch->link, &held))
		return lack;

	uint64_t pc = strip_signature(held, thread->signature_mask);
	if (call_pushes && !thread_read_word(thread, held, &pc))
		return lack;
	if (!returns_into_code(walk->space, pc))
		return lack;

	if (call_pushes)
		thread_set(thread, arch->sp, held + arch->word_size);
	else
		thread->registers.known &= ~REGISTER_BIT(arch->link);
	thread->registers.pc = pc;
	walk->found_by = SYMD_BY_RETURN_ADDRESS;
	return SYMD_GOES_ON;
}

/* Any function that keeps no record may have 0 in the register, as the entry routine left it. So
 * that ends a chain only in a module known to have no rule here. A JIT's code has a caller. */
static bool may_be_outermost(const struct code_space *space, uint32_t mapping, enum symd_stop lack)
{
	return lack == SYMD_NO_RULE && space->mappings[mapping].kind != MAPPING_ANONYMOUS;
}

static enum symd_stop follow_frame_pointer(struct walk *walk, uint32_t mapping, enum symd_stop lack)
{
	struct thread *thread = &walk->thread;
	const struct arch *arch = thread->arch;
	uint64_t sp;
	uint64_t fp;
	if (!thread_get(thread, arch->sp, &sp) || !thread_get(thread, arch->fp, &fp))
		return lack;

	/* Until a frame record has led here, the register may hold anything, 0 included. */
	bool in_chain = walk->found_by == SYMD_BY_FRAME_POINTER;
	uint64_t record = fp + (uint64_t)arch->record_offset;
	if (fp == 0)
		return in_chain && may_be_outermost(walk->space, mapping, lack) ? SYMD_END_OF_STACK
										: lack;
	if (fp % arch->word_size || (record < sp && !in_chain))
		return lack;
	/* A new thread starts out with its creator's frame pointer, in code that has no rule. */
	if (walk->found_by == SYMD_BY_REGISTERS && record - sp >= PLAUSIBLE_FRAME_SIZE)
		return lack;

	uint64_t caller_fp;
	uint64_t pc;
	if (!thread_read_word(thread, record, &caller_fp) ||
	    !thread_read_word(thread, record + arch->word_size, &pc))
		return record - sp < PLAUSIBLE_FRAME_SIZE ? SYMD_STACK_TRUNCATED : lack;
	pc = strip_signature(pc, thread->signature_mask);
	if (!returns_into_code(walk->space, pc))
		return in_chain && pc == 0 && caller_fp == 0 ? SYMD_END_OF_STACK : lack;

	/* Nothing says where the function saved the other registers. */
	thread->registers.known = 0;
	thread->registers.pc = pc;
	thread_set(thread, arch->fp, caller_fp);
	thread_set(thread, arch->sp, record + 2 * arch->word_size);
	walk->found_by = SYMD_BY_FRAME_POINTER;
	return SYMD_GOES_ON;
}

/* The present frame lies in `mapping`, and has no rule for the reason `lack`. */
static enum symd_stop guess_caller(struct walk *walk, uint32_t mapping, enum symd_stop lack)
{
	bool interrupted = found_interrupted(walk->found_by);
	if (mapping == NO_MAPPING)
		return interrupted ? follow_return_address(walk, lack) : lack;
	if (walk->thread.arch->lacks_records)
		return lack;

	/* Code whose module is missing is probably no leaf, and its stack holds stale addresses. */
	enum symd_stop stop = follow_frame_pointer(walk, mapping, lack);
	if (stop == SYMD_NO_RULE && interrupted)
		return follow_return_address(walk, lack);
	return stop;
}

/* Where frame records float, following one gives only a lower bound for the caller's stack
 * pointer. The caller's own rule tells where its record lies, and so gives the true value. False if
 * the rule needs that value, but the caller keeps no record. */
static bool refine_sp(struct thread *thread, const struct symd_rule *rule)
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

/* ---- Stepping ---- */

static enum symd_stop find_jit_rule(const struct code_space *space, uint64_t runtime_addr,
				    struct symd_rule *ret)
{
	const struct symd_rule *rule =
		space->find_jit_rule ? space->find_jit_rule(space->context, runtime_addr) : NULL;
	if (!rule)
		return SYMD_NO_RULE;
	*ret = *rule;
	return SYMD_GOES_ON;
}

/* Gives SYMD_GOES_ON, SYMD_NO_RULE or SYMD_NO_MODULE. */
static enum symd_stop find_rule(const struct code_space *space, uint32_t index,
				uint64_t runtime_addr, struct symd_rule *ret)
{
	if (index == NO_MAPPING)
		return SYMD_NO_MODULE;

	const struct code_mapping *mapping = &space->mappings[index];
	if (mapping->kind == MAPPING_ANONYMOUS)
		return find_jit_rule(space, runtime_addr, ret);
	if (mapping->kind == MAPPING_READY)
		*ret = unwind_part_rule(
			mapping->part,
			unwind_part_find(mapping->part, runtime_addr - mapping->bias));
	else if (mapping->kind != MAPPING_DEFERRED ||
		 !space->find_rule(space->context, index, runtime_addr, ret))
		return SYMD_NO_MODULE;
	if (ret->source != RULE_SOURCE_NONE)
		return SYMD_GOES_ON;
	return mapping->lacks_binary ? SYMD_NO_MODULE : SYMD_NO_RULE;
}

/* Emulators and old kernels put the trampoline in memory of no module. */
static bool is_at_sigreturn(const struct thread *thread)
{
	uint8_t found[16];
	struct bytes code = thread->arch->sigreturn_code;
	return memory_read(&thread->memory, thread->registers.pc, found, code.size) &&
	       memcmp(found, code.data, code.size) == 0;
}

static enum symd_stop step_by_rule(struct walk *walk, const struct symd_rule *rule)
{
	if (walk->found_by == SYMD_BY_FRAME_POINTER && !refine_sp(&walk->thread, rule))
		return SYMD_MISSING_REGISTER;
	/* The kernel made up the trampoline's address; no call lies before it. */
	if ((rule->flags & (SYMD_SIGNAL_FRAME | SYMD_INJECTED_CALL)) == SYMD_SIGNAL_FRAME)
		walk->frames[walk->frame_count - 1].is_return_address = false;
	walk->found_by = found_by_rule(rule);
	enum symd_stop stop = unwind_step(&walk->thread, rule);

	/* Breakpad's file gives a stale rule where it cannot say the true one. */
	bool is_doubtful = rule->source == SYMD_FROM_BREAKPAD && !(rule->flags & SYMD_SIGNAL_FRAME);
	if (!stop && is_doubtful && !returns_into_code(walk->space, walk->thread.registers.pc))
		return SYMD_NO_RULE;
	return stop;
}

/* For a pc whose preceding byte has no rule: whether that byte is mere padding between functions
 * that have them. Gives the rule at the pc. */
static bool follows_padding(const struct walk *walk, uint32_t index, struct symd_rule *ret)
{
	const struct code_space *space = walk->space;
	uint64_t pc = walk->thread.registers.pc;
	return pc - space->mappings[index].start >= FUNCTION_ALIGNMENT &&
	       pc < space->mappings[index].end &&
	       !find_rule(space, index, pc - FUNCTION_ALIGNMENT, ret) &&
	       !find_rule(space, index, pc, ret);
}

/* No call returns to the start of a function. makecontext() makes up such an address, and so does
 * Go when a first instruction faults; only the latter has a caller. */
static enum symd_stop step_from_function_start(struct walk *walk, const struct symd_rule *rule)
{
	walk->frames[walk->frame_count - 1].is_return_address = false;
	enum symd_stop stop = step_by_rule(walk, rule);
	if (!stop && !returns_into_code(walk->space, walk->thread.registers.pc))
		return SYMD_NO_RULE;
	return stop;
}

/* Such a rule is meant for the return address that makecontext() makes up, which is looked up less
 * one. A thread that stands on that byte is at the `ret` of the function before. */
static bool precedes_context(const struct symd_rule *rule)
{
	if (rule->flags != SYMD_SIGNAL_FRAME || rule->source != SYMD_FROM_CODE)
		return false;
	const struct symd_register_rule *ra = unwind_rule_column(rule, rule->return_column);
	return ra && ra->recovery == SYMD_UNDEFINED;
}

static enum symd_stop step(struct walk *walk, uint32_t mapping, uint64_t lookup_addr)
{
	struct symd_rule rule;
	enum symd_stop lack = find_rule(walk->space, mapping, lookup_addr, &rule);
	if (!lack && found_interrupted(walk->found_by) && precedes_context(&rule))
		return follow_return_address(walk, SYMD_NO_RULE);
	if (!lack)
		return step_by_rule(walk, &rule);
	if (is_at_sigreturn(&walk->thread)) {
		struct symd_register_rule storage[SYMD_MAX_REGISTERS];
		rule = arch_sigreturn_rule(walk->thread.arch, storage);
		return step_by_rule(walk, &rule);
	}
	if (lack == SYMD_NO_RULE && walk->found_by == SYMD_BY_CFI &&
	    follows_padding(walk, mapping, &rule))
		return step_from_function_start(walk, &rule);
	return guess_caller(walk, mapping, lack);
}

/* Every loop has a step that does not raise the stack pointer. Brent's method finds one among
 * those steps, by comparing each with a mark that moves ever more rarely. */
static bool has_looped(struct walk *walk, uint64_t callee_sp, uint64_t callee_pc)
{
	struct thread *thread = &walk->thread;
	uint64_t pc = thread->registers.pc;
	uint64_t sp;
	if (!thread_get(thread, thread->arch->sp, &sp) || sp > callee_sp)
		return false;
	if (sp == callee_sp && pc == callee_pc)
		return true;
	if (walk->descent_count && sp == walk->marked_sp && pc == walk->marked_pc)
		return true;

	walk->descent_count++;
	if ((walk->descent_count & (walk->descent_count - 1)) == 0) {
		walk->marked_sp = sp;
		walk->marked_pc = pc;
	}
	return false;
}

/* A return that fails to authenticate its address, or forgets to, leaves a signature in the pc. A
 * pc that leads to no code even without one stays as it is. */
static uint32_t find_code(struct walk *walk, bool is_return_address)
{
	uint64_t *pc = &walk->thread.registers.pc;
	uint64_t stripped = strip_signature(*pc, walk->thread.signature_mask);
	uint32_t mapping = code_space_find(walk->space, *pc - is_return_address);
	if (mapping != NO_MAPPING || stripped == *pc)
		return mapping;

	mapping = code_space_find(walk->space, stripped - is_return_address);
	if (mapping != NO_MAPPING)
		*pc = stripped;
	return mapping;
}

enum symd_stop walk_frame(struct walk *walk)
{
	if (walk->frame_count == walk->frame_limit)
		return SYMD_FRAME_LIMIT;

	/* A return address can be the first byte of the next function when the call never returns,
	 * so look up the call itself. An interrupted frame's pc is exact. */
	struct thread *thread = &walk->thread;
	bool is_return_address = !found_interrupted(walk->found_by);
	uint32_t mapping = find_code(walk, is_return_address);
	uint64_t pc = thread->registers.pc;
	walk->frames[walk->frame_count++] =
		(struct indexed_frame){pc, mapping, (uint16_t)walk->found_by, is_return_address};

	uint64_t sp;
	if (!thread_get(thread, thread->arch->sp, &sp))
		sp = 0;
	enum symd_stop stop = step(walk, mapping, pc - is_return_address);
	return !stop && has_looped(walk, sp, pc) ? SYMD_NO_PROGRESS : stop;
}

enum symd_stop walk_to_end(struct walk *walk)
{
	enum symd_stop stop;
	while (!(stop = walk_frame(walk)))
		continue;
	return stop;
}
