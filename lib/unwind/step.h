/* One step up a stack, by one rule. */
#pragma once

#include "unwind/thread.h"

static inline enum symd_found_by found_by_rule(const struct symd_rule *rule)
{
	return rule->flags & SYMD_SIGNAL_FRAME ? SYMD_BY_SIGNAL_FRAME : SYMD_BY_CFI;
}

/* Replaces the thread's registers by its caller's and gives SYMD_GOES_ON; or leaves them, and gives
 * why there is no caller. A register that the rule does not mention keeps its value, and one that
 * cannot be recovered becomes unknown. */
enum symd_stop unwind_step(struct thread *thread, const struct symd_rule *rule);

/* The same for a step that stands alone. Registers that a call may clobber become unknown unless
 * the rule mentions them, and a step that moves nowhere gives SYMD_NO_PROGRESS. Unless it gives
 * SYMD_GOES_ON, the pc is 0 and no register is known. */
enum symd_stop unwind_single_step(struct thread *thread, const struct symd_rule *rule);
