#include "unwind/walk.h"

#include "unwind/guess.h"

/* The fewest bits that Linux gives AArch64's virtual addresses, short of expert options. */
#define MIN_ADDRESS_BITS 39
/* Go's, which is a multiple of other compilers'. */
#define FUNCTION_ALIGNMENT 32

/* A signature lies above the bits that any address of the process uses. */
uint64_t sample_signature_mask(const struct code_sample *sample)
{
	const struct code_space *space = sample->space;
	const struct arch *arch = space->arch;
	if (!arch->signs_returns)
		return 0;

	const struct symd_registers *registers = sample->registers;
	uint64_t used = registers->known & REGISTER_BIT(arch->sp) ? registers->values[arch->sp] : 0;
	size_t count = space->mapping_count;
	while (count && space->mappings[count - 1].kind == MAPPING_DATA)
		count--;
	if (count)
		used |= space->mappings[count - 1].end - 1;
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

/* Gives SYMD_GOES_ON, SYMD_NO_RULE or SYMD_NO_MODULE. */
static enum symd_stop find_rule(const struct code_space *space, uint32_t index,
				uint64_t runtime_addr, struct symd_rule *ret)
{
	if (index == NO_MAPPING)
		return SYMD_NO_MODULE;

	const struct code_mapping *mapping = code_space_open(space, index);
	if (mapping->kind == MAPPING_ANONYMOUS)
		return SYMD_NO_RULE;
	if (mapping->kind == MAPPING_READY)
		*ret = code_mapping_rule(mapping, runtime_addr);
	else if (mapping->kind != MAPPING_DEFERRED ||
		 !space->find_rule(space->context, index, runtime_addr, ret))
		return SYMD_NO_MODULE;
	return ret->source == RULE_SOURCE_NONE ? SYMD_NO_RULE : SYMD_GOES_ON;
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
	if (walk->found_by == SYMD_BY_FRAME_POINTER && !guess_refine_sp(&walk->thread, rule))
		return SYMD_MISSING_REGISTER;
	/* The kernel made up the trampoline's address; no call lies before it. */
	if (rule->flags & SYMD_SIGNAL_FRAME)
		walk->frames[walk->frame_count - 1].is_return_address = false;
	walk->found_by = found_by_rule(rule);
	return unwind_step(&walk->thread, rule);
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
	if (!stop && !guess_returns_into_code(walk->space, walk->thread.registers.pc))
		return SYMD_NO_RULE;
	return stop;
}

static enum symd_stop step(struct walk *walk, uint32_t mapping, uint64_t lookup_addr)
{
	struct symd_rule rule;
	enum symd_stop lack = find_rule(walk->space, mapping, lookup_addr, &rule);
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
	return guess_caller(walk->space, &walk->thread, &walk->found_by, mapping, lack);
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

enum symd_stop walk_frame(struct walk *walk)
{
	if (walk->frame_count == walk->frame_limit)
		return SYMD_FRAME_LIMIT;

	/* A return address can be the first byte of the next function when the call never returns,
	 * so look up the call itself. An interrupted frame's pc is exact. */
	struct thread *thread = &walk->thread;
	uint64_t pc = thread->registers.pc;
	bool is_return_address = !found_interrupted(walk->found_by);
	uint32_t mapping = code_space_find(walk->space, pc - is_return_address);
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
