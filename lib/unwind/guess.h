/* Finding the caller of code that has no rule. A guess counts only if it leads back into code. */
#pragma once

#include "unwind/space.h"
#include "unwind/step.h"

/* The test that every inferred return address must pass. */
bool guess_returns_into_code(const struct code_space *space, uint64_t return_addr);

/* Moves the thread to the caller of its present frame, which lies in `mapping` and has no rule for
 * the reason `lack`; or gives why the stack ends. `found_by` is updated along with the thread. */
enum symd_stop guess_caller(const struct code_space *space, struct thread *thread,
			    enum symd_found_by *found_by, uint32_t mapping, enum symd_stop lack);

/* Where frame records float, following one gives only a lower bound for the caller's stack
 * pointer. The caller's own rule tells where its record lies, and so gives the true value. False if
 * the rule needs that value, but the caller keeps no record. */
bool guess_refine_sp(struct thread *thread, const struct symd_rule *rule);
