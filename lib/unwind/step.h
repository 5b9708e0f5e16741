/* One step up a stack, by one rule. */
#pragma once

#include "unwind/thread.h"

/* How a frame was found. The values are those of the protocol and of libsymd. */
enum found_by {
	FOUND_BY_REGISTERS,
	FOUND_BY_CFI,
	FOUND_BY_SIGNAL_FRAME,
	FOUND_BY_FRAME_POINTER,
	FOUND_BY_RETURN_ADDRESS,
	FOUND_BY_COUNT,
};

/* Such as "frame-pointer" and "end-of-stack". */
const char *found_by_name(enum found_by found_by);
const char *stop_name(enum stop stop);

/* Whether a frame so found was stopped where it stood, rather than in a call. */
static inline bool found_interrupted(enum found_by found_by)
{
	return found_by == FOUND_BY_REGISTERS || found_by == FOUND_BY_SIGNAL_FRAME;
}

static inline enum found_by found_by_rule(const struct unwind_rule *rule)
{
	return rule->flags & RULE_SIGNAL_FRAME ? FOUND_BY_SIGNAL_FRAME : FOUND_BY_CFI;
}

/* Replaces the thread's registers by its caller's and gives STOP_NONE; or leaves them, and gives
 * why there is no caller. A register that the rule does not mention keeps its value, and one that
 * cannot be recovered becomes unknown. */
enum stop unwind_step(struct thread *thread, const struct unwind_rule *rule);

/* The same for a step that stands alone. Registers that a call may clobber become unknown unless
 * the rule mentions them, and a step that moves nowhere gives STOP_NO_PROGRESS. Unless it gives
 * STOP_NONE, the pc is 0 and no register is known. */
enum stop unwind_single_step(struct thread *thread, const struct unwind_rule *rule);
