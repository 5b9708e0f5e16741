#include "unwind/step.h"

#include "unwind/expression.h"

static struct bytes expression_of(const struct symd_rule *rule,
				  const struct symd_register_rule *entry)
{
	if (entry->expression_size == 0)
		return (struct bytes){0};
	return bytes_of(rule->expressions + entry->operand, entry->expression_size);
}

static enum symd_stop get(struct thread *thread, uint64_t column, uint64_t *ret)
{
	return thread_get(thread, column, ret) ? SYMD_GOES_ON : SYMD_MISSING_REGISTER;
}

static enum symd_stop find_cfa(struct thread *thread, const struct symd_rule *rule, uint64_t *ret)
{
	if (rule->cfa.recovery == SYMD_EXPRESSION)
		return expression_evaluate(thread, expression_of(rule, &rule->cfa), NULL, ret);
	if (rule->cfa.recovery != SYMD_OFFSET)
		return SYMD_NO_RULE;

	enum symd_stop stop = get(thread, rule->cfa.column, ret);
	*ret = arch_wrap(thread->arch, *ret + (uint64_t)rule->cfa.operand);
	return stop;
}

/* In an epilogue, compilers go on saying that a register is saved after it has been popped. A
 * sample starts at the stack pointer and so lacks the slot, but the register has its value. */
static bool was_popped(struct thread *thread, const struct symd_rule *rule, unsigned column,
		       uint64_t slot_addr)
{
	uint64_t sp;
	return column != rule->return_column && !(rule->flags & SYMD_SIGNAL_FRAME) &&
	       thread_get(thread, thread->arch->sp, &sp) && slot_addr < sp;
}

static ALWAYS_INLINE enum symd_stop load(struct thread *thread, const struct symd_rule *rule,
					 unsigned column, uint64_t slot_addr, uint64_t *ret)
{
	if (LIKELY(thread_read_word(thread, slot_addr, ret)))
		return SYMD_GOES_ON;
	if (was_popped(thread, rule, column, arch_wrap(thread->arch, slot_addr)))
		return get(thread, column, ret);
	return SYMD_STACK_TRUNCATED;
}

static ALWAYS_INLINE enum symd_stop recover(struct thread *thread, const struct symd_rule *rule,
					    const struct symd_register_rule *entry, uint64_t cfa,
					    uint64_t *ret)
{
	enum symd_stop stop;
	if (LIKELY(entry->recovery == SYMD_AT_OFFSET))
		return load(thread, rule, entry->column, cfa + (uint64_t)entry->operand, ret);

	switch (entry->recovery) {
	case SYMD_SAME_VALUE:
		return get(thread, entry->column, ret);
	case SYMD_OFFSET:
		*ret = cfa + (uint64_t)entry->operand;
		return SYMD_GOES_ON;
	case SYMD_REGISTER:
		return get(thread, (uint64_t)entry->operand, ret);
	case SYMD_AT_EXPRESSION:
		stop = expression_evaluate(thread, expression_of(rule, entry), &cfa, ret);
		return stop ? stop : load(thread, rule, entry->column, *ret, ret);
	case SYMD_EXPRESSION:
		return expression_evaluate(thread, expression_of(rule, entry), &cfa, ret);
	default:
		return SYMD_MISSING_REGISTER;
	}
}

/* All are recovered before any is replaced, since a rule reads the callee's values. */
static void replace_registers(struct thread *thread, const struct symd_rule *rule, uint64_t cfa)
{
	uint64_t values[SYMD_MAX_REGISTERS];
	uint64_t recovered = 0;
	uint64_t mentioned = 0;
	for (size_t i = 0; i < rule->register_count; i++) {
		const struct symd_register_rule *entry = &rule->registers[i];
		if (entry->column >= thread->arch->register_count)
			break;
		if (entry->column == thread->arch->sp && entry->recovery == SYMD_UNDEFINED)
			continue;
		mentioned |= REGISTER_BIT(entry->column);
		if (!recover(thread, rule, entry, cfa, &values[entry->column]))
			recovered |= REGISTER_BIT(entry->column);
	}

	thread_set(thread, thread->arch->sp, cfa);
	thread->registers.known &= ~mentioned;
	for (; recovered; recovered &= recovered - 1)
		thread_set(thread, trailing_zeros(recovered), values[trailing_zeros(recovered)]);
}

enum symd_stop unwind_step(struct thread *thread, const struct symd_rule *rule)
{
	const struct arch *arch = thread->arch;
	const struct symd_register_rule *ra = unwind_rule_column(rule, rule->return_column);
	if (ra && ra->recovery == SYMD_UNDEFINED)
		return SYMD_END_OF_STACK;

	uint64_t cfa;
	uint64_t pc;
	enum symd_stop stop = find_cfa(thread, rule, &cfa);
	if (stop)
		return stop;
	if (!ra && rule->return_column == arch->pc_column)
		return SYMD_NO_RULE;
	stop = ra ? recover(thread, rule, ra, cfa, &pc) : get(thread, rule->return_column, &pc);
	if (stop)
		return stop;

	/* A signal can interrupt a call to address 0, but nothing returns there. */
	bool interrupted = rule->flags & SYMD_SIGNAL_FRAME;
	if (rule->flags & SYMD_SIGNED_RETURN)
		pc = strip_signature(pc, thread->signature_mask);
	pc = arch_wrap(arch, pc) & ~(uint64_t)arch->mode_bits;
	if (pc == 0 && !interrupted)
		return SYMD_END_OF_STACK;

	replace_registers(thread, rule, cfa);
	thread->registers.pc = pc;
	/* The call overwrote whatever the caller had in its link register. */
	if (!interrupted && rule->return_column < arch->register_count)
		thread->registers.known &= ~REGISTER_BIT(rule->return_column);
	return SYMD_GOES_ON;
}

enum symd_stop unwind_single_step(struct thread *thread, const struct symd_rule *rule)
{
	const struct arch *arch = thread->arch;
	struct symd_registers *registers = &thread->registers;
	bool had_sp = thread_knows(thread, arch->sp);
	uint64_t sp = had_sp ? registers->values[arch->sp] : 0;
	uint64_t pc = registers->pc;

	enum symd_stop stop = unwind_step(thread, rule);
	if (!stop && had_sp && registers->pc == pc && registers->values[arch->sp] == sp)
		stop = SYMD_NO_PROGRESS;
	if (stop) {
		registers->pc = 0;
		registers->known = 0;
		return stop;
	}

	uint64_t kept = arch->preserved;
	for (size_t i = 0; i < rule->register_count; i++)
		if (rule->registers[i].column < arch->register_count)
			kept |= REGISTER_BIT(rule->registers[i].column);
	registers->known &= kept;
	return SYMD_GOES_ON;
}
