/* The rules of STACK CFI records, such as ".cfa: $rsp 16 + .ra: .cfa -8 + ^". Each is a register
 * and a postfix expression for its value, in which "^" loads a word. */
#pragma once

#include "base/buffer.h"
#include "unwind/arch.h"

/* The rules in force. Zero but for `arch` is none. */
struct postfix_frame {
	const struct arch *arch;
	struct symd_register_rule cfa;
	/* By column; the last is that of a program counter which has a column of its own. */
	struct symd_register_rule registers[SYMD_MAX_REGISTERS + 1];
	bool has_rule[SYMD_MAX_REGISTERS + 1];
	struct buffer expressions;
};

void postfix_frame_clear(struct postfix_frame *frame);
/* Forgets all rules. */
void postfix_frame_reset(struct postfix_frame *frame);

/* Changes the rules as one record says. False if it cannot be read; the frame then has none. */
bool postfix_apply(struct postfix_frame *frame, struct bytes rules);

/* False unless the frame tells its CFA. `ret` points into `storage` and the frame. */
bool postfix_rule(const struct postfix_frame *frame,
		  struct symd_register_rule storage[SYMD_MAX_REGISTERS + 1], struct symd_rule *ret);
