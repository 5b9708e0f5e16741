/* Unwind rules: how to recover the caller's registers at an address. Part of symd.h. */
#ifndef SYMD_RULE_H
#define SYMD_RULE_H

#include <stdint.h>

/* Registers go by their DWARF numbers. The CFA is the canonical frame address: as a rule, the stack
 * pointer just before the call. */

/* How to recover a register of the caller (DWARF 5, 6.4.1). */
enum symd_recovery {
	SYMD_UNDEFINED,     /* it is lost; of the return address, there is no caller */
	SYMD_SAME_VALUE,    /* it is unchanged */
	SYMD_AT_OFFSET,     /* saved at the CFA plus `operand` */
	SYMD_OFFSET,        /* the CFA plus `operand` */
	SYMD_REGISTER,      /* held in register `operand` */
	SYMD_AT_EXPRESSION, /* saved at the address that a DWARF expression gives */
	SYMD_EXPRESSION,    /* what a DWARF expression gives */
};

struct symd_register_rule {
	uint16_t column;          /* the register */
	uint16_t recovery;        /* enum symd_recovery */
	uint32_t expression_size; /* the expression starts at the rule's `expressions + operand` */
	int64_t operand;
};

enum symd_rule_flag {
	SYMD_SIGNAL_FRAME = 1 << 0,  /* the caller was interrupted, and made no call */
	SYMD_SIGNED_RETURN = 1 << 1, /* the return address carries an authentication code */
	/* With SYMD_SIGNAL_FRAME: this is no trampoline, but a function that a signal handler made
	 * the interrupted code call, as Go's does. */
	SYMD_INJECTED_CALL = 1 << 2,
	SYMD_STACK_SWITCH = 1 << 3, /* the caller may be on another stack */
};

enum symd_rule_source {
	SYMD_FROM_EH_FRAME = 1,
	SYMD_FROM_DEBUG_FRAME,
	SYMD_FROM_CODE,     /* not from CFI, but from the instructions or from Go's table */
	SYMD_FROM_BREAKPAD, /* a symbol file's STACK CFI */
};

struct symd_rule {
	/* Either SYMD_OFFSET, here from the register `column`, or SYMD_EXPRESSION. */
	struct symd_register_rule cfa;
	/* By rising column. The caller's stack pointer is the CFA unless it is listed; any other
	 * register that is not is unchanged, if the ABI has callees preserve it. */
	const struct symd_register_rule *registers;
	const uint8_t *expressions;
	uint16_t register_count;
	uint16_t return_column; /* the register whose recovered value is the return address */
	uint16_t flags;         /* enum symd_rule_flag */
	uint16_t source;        /* enum symd_rule_source */
	uint32_t machine;       /* the ELF e_machine; 0 unless its stacks can be walked */
};

struct symd_rule_answer {
	/* NULL if there is none, which alone leaves the status SYMD_OK. */
	const struct symd_rule *rule;
	/* The ELF addresses [start, end) over which the rule, or the lack of one, holds. */
	uint64_t start;
	uint64_t end;
	uint64_t elf_addr;  /* the address that was asked about */
	const char *reason; /* why the module gives no answer, or NULL */
	uint32_t status;    /* enum symd_status */
};

#endif
