/* Single steps, and the registers that they work on. A step runs in this process even when the
 * client does not map: a rule is far smaller than the stack that it reads. */
#include "libsymd/queries/query.h"
#include "unwind/rules.h"

const char *symd_register_name(uint32_t machine, unsigned column)
{
	const struct arch *arch = arch_find_or_own(machine);
	return arch ? arch_register_name(arch, column) : NULL;
}

uint64_t symd_stack_pointer(uint32_t machine, const struct symd_registers *registers)
{
	const struct arch *arch = arch_find_or_own(machine);
	return arch && registers->known & REGISTER_BIT(arch->sp) ? registers->values[arch->sp] : 0;
}

static int import(uint32_t machine, enum layout_kind kind, uint64_t present, struct bytes words,
		  struct symd_registers *ret)
{
	const struct arch *arch = arch_find_or_own(machine);
	if (!arch)
		return -ENOTSUP;
	return arch_import_registers(arch, kind, present, words, ret) ? 0 : -EINVAL;
}

int symd_registers_from_gregset(uint32_t machine, const void *gregset, size_t size,
				struct symd_registers *ret)
{
	return import(machine, LAYOUT_THREAD, UINT64_MAX, bytes_of(gregset, size), ret);
}

int symd_registers_from_mcontext(uint32_t machine, const void *mcontext, size_t size,
				 struct symd_registers *ret)
{
	return import(machine, LAYOUT_SIGNAL, UINT64_MAX, bytes_of(mcontext, size), ret);
}

int symd_registers_from_perf(uint32_t machine, uint64_t sample_regs_user, const void *values,
			     size_t size, struct symd_registers *ret)
{
	return import(machine, LAYOUT_PERF, sample_regs_user, bytes_of(values, size), ret);
}

static void take_step(const struct symd_step *step, const struct symd_rule_answer *found,
		      struct symd_step_answer *answer)
{
	const struct symd_rule *rule = found->rule;
	struct thread thread = {.memory = step->memory};
	thread.registers = *step->registers;

	enum symd_stop stop = step_by_answer(&thread, found->status, rule, step->address_bits);
	*answer = (struct symd_step_answer){
		.stop = stop,
		.found_by = stop ? 0 : found_by_rule(rule),
		.status = found->status,
		.reason = found->reason,
		.caller = {.pc = thread.registers.pc, .known = thread.registers.known},
	};
	for (uint64_t left = thread.registers.known; left; left &= left - 1)
		answer->caller.values[trailing_zeros(left)] =
			thread.registers.values[trailing_zeros(left)];
}

int symd_unwind_steps(struct symd *symd, const struct symd_step *steps, size_t count,
		      struct symd_result *result, const struct symd_step_answer **ret,
		      struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	struct symd_address *addresses = arena_array(&result->arena, count, sizeof(*addresses));
	struct symd_step_answer *answers = arena_array(&result->arena, count, sizeof(*answers));
	if (!addresses || !answers)
		return fail_memory(err, "unwinding");
	for (size_t i = 0; i < count; i++) {
		if (!steps[i].registers)
			return fail(err, EINVAL, "step %zu has no registers", i);
		addresses[i] = steps[i].address;
	}

	const struct symd_rule_answer *rules;
	int r = batch_find_rules(&batch, addresses, count, &rules, err);
	for (size_t i = 0; r == 0 && i < count; i++)
		take_step(&steps[i], &rules[i], &answers[i]);
	*ret = answers;
	return r;
}
