/* The DWARF expressions that call frame information may hold (DWARF 5, 2.5 and 6.4.2). */
#pragma once

#include "unwind/thread.h"

/* Expressions can loop. Real ones take at most a few dozen steps. */
#define EXPRESSION_MAX_STEPS 256
#define EXPRESSION_MAX_DEPTH 64

/* Evaluates `code` with `*initial` on the stack, unless that is NULL. Gives SYMD_GOES_ON, or why
 * there is no value: SYMD_NO_RULE if the expression is malformed or exceeds a limit. */
enum symd_stop expression_evaluate(struct thread *thread, struct bytes code,
				   const uint64_t *initial, uint64_t *ret);
