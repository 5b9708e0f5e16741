/* Unwind rules as fixed-size rows, for an unwinder that follows only the stack pointer, the frame
 * pointer and the return address. Part of symd.h; a BPF program can include it alone. */
#ifndef SYMD_COMPACT_H
#define SYMD_COMPACT_H

#ifndef __VMLINUX_H__ /* which defines these types in its own way */
#include <stdint.h>
#endif

/* Take a kind that you do not know for SYMD_COMPACT_UNFIT. */
enum symd_compact_kind {
	SYMD_COMPACT_NO_RULE,
	SYMD_COMPACT_UNFIT,     /* a row cannot hold the rule; symd_unwind_rules() has it */
	SYMD_COMPACT_OUTERMOST, /* there is no caller */
	SYMD_COMPACT_FROM_SP,   /* the CFA is the stack pointer plus `cfa_offset` */
	SYMD_COMPACT_FROM_FP,   /* likewise from the frame pointer */
	/* As FROM_SP, and a word more if the pc modulo 16 is at least `operand`. */
	SYMD_COMPACT_PLT,
	/* As FROM_SP, but the caller's stack pointer is the word at the CFA, and not the CFA
	 * itself. Its link register, if the machine has one, is saved at the CFA plus `operand`. */
	SYMD_COMPACT_SIGNAL,
};

enum symd_compact_flag {
	SYMD_COMPACT_INTERRUPTED = 1 << 0,   /* the caller's pc is exact, and no return address */
	SYMD_COMPACT_SIGNED_RETURN = 1 << 1, /* the return address carries an authentication code */
	SYMD_COMPACT_FP_LOST = 1 << 2,       /* the caller's frame pointer is not to be had */
};

/* It holds up to the next row's start. */
struct symd_compact_row {
	uint32_t start; /* an ELF address, less the table's `base` */
	int32_t cfa_offset;
	/* Where these two are saved, from the CFA. 0 means that they are not: the return address is
	 * in the link register, and the frame pointer is unchanged. */
	int16_t return_offset;
	int16_t fp_offset;
	int16_t operand;
	uint8_t kind;  /* enum symd_compact_kind */
	uint8_t flags; /* enum symd_compact_flag */
};

/* The rows ascend. The first starts at 0 and the last is SYMD_COMPACT_NO_RULE, so a search cannot
 * miss, if it subtracts `base` and compares in 64 bits. */
struct symd_compact_table {
	const struct symd_compact_row *rows;
	uint64_t count;
	uint64_t base;
};

#endif
