/* Unwind rules for libsymd's other calls. */
#pragma once

#include "client/batch.h"
#include "unwind/rules.h"

/* symd_unwind_rules(), as a step of a larger call. */
int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct error *err);

/* The library's own types are handed to its callers as they are, and theirs taken likewise. */

static inline const struct unwind_rule *own_rule(const struct symd_rule *rule)
{
	return (const struct unwind_rule *)rule;
}

static inline const struct registers *own_registers(const struct symd_registers *registers)
{
	return (const struct registers *)registers;
}

static inline struct memory own_memory(const struct symd_memory *memory)
{
	return (struct memory){memory->stack_addr, bytes_of(memory->stack, memory->stack_size),
			       memory->read, memory->context};
}
