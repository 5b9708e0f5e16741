/* The DWARF expressions that call frame information may hold (DWARF 5, 2.5 and 6.4.2). */
#pragma once

#include "base/cursor.h"
#include "unwind/thread.h"

/* Expressions can loop. Real ones take at most a few dozen steps. */
#define EXPRESSION_MAX_STEPS 256
#define EXPRESSION_MAX_DEPTH 64

/* Every form of constant comes as DW_OP_consts, and every register plus offset as DW_OP_bregx. */
struct instruction {
	uint8_t opcode;
	uint64_t column;
	uint64_t operand;
};

struct instruction instruction_decode(struct cursor *c);
/* Such as "plus"; NULL for an operation that call frame information cannot hold. */
const char *instruction_name(uint8_t opcode);

/* Evaluates `code` with `*initial` on the stack, unless that is NULL. Gives SYMD_GOES_ON, or why
 * there is no value: SYMD_NO_RULE if the expression is malformed or exceeds a limit. */
enum symd_stop expression_evaluate(struct thread *thread, struct bytes code,
				   const uint64_t *initial, uint64_t *ret);
