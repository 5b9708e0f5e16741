/* Finding the caller of code that has no rule. A guess counts only if it leads back into code. */
#pragma once

#include "unwind/walk.h"

/* The test that every inferred return address must pass. */
bool guess_returns_into_code(const struct walk *walk, uint64_t return_addr);

/* Moves the walk to the caller of its present frame, which lies in `mapping` and has no rule for
 * the reason `lack`; or gives why the stack ends. */
enum symd_stop guess_caller(struct walk *walk, uint32_t mapping, enum symd_stop lack);

/* Where frame records float, following one gives only a lower bound for the caller's stack
 * pointer. The caller's own rule tells where its record lies, and so gives the true value. False if
 * the rule needs that value, but the caller keeps no record. */
bool guess_refine_sp(struct thread *thread, const struct symd_rule *rule);
