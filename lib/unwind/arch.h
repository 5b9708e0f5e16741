/* What unwinding needs to know of an architecture. Registers go by their DWARF numbers. */
#pragma once

#include "index/unwind.h"

#define ARCH_NO_REGISTER UINT8_MAX
#define LAYOUT_PC (UINT8_MAX - 1)

#define REGISTER_BIT(column) ((uint64_t)1 << (column))

/* The order in which the kernel stores registers, a word each: DWARF numbers, LAYOUT_PC, and
 * ARCH_NO_REGISTER for those that unwinding does not use. */
struct register_layout {
	uint8_t count;
	uint8_t columns[SYMD_MAX_REGISTERS];
};

enum layout_kind {
	LAYOUT_THREAD,   /* NT_PRSTATUS, in core files and from ptrace */
	LAYOUT_SIGNAL,   /* mcontext_t */
	LAYOUT_PERF,     /* by the bits of perf_event_attr.sample_regs_user */
	LAYOUT_SYSCALL,  /* /proc/PID/syscall, after the number */
	LAYOUT_MINIDUMP, /* where that differs from a thread's */
	LAYOUT_KIND_COUNT,
};

struct arch {
	const char *name;
	uint16_t machine; /* the ELF e_machine */
	uint8_t word_size;

	uint8_t register_count;
	uint8_t sp;
	uint8_t fp;
	uint8_t link;       /* where a call leaves its return address, if not on the stack */
	uint8_t pc_column;  /* the program counter's number in rules; past the general ones */
	uint64_t preserved; /* the registers that a callee must leave as it found them */
	const char *const *register_names;
	bool signs_returns;
	uint8_t mode_bits; /* of a return address: they choose the instruction set, as for Thumb */

	/* A frame record is the caller's frame pointer and then the return address. */
	int8_t record_offset; /* from the frame pointer */
	bool record_floats;   /* it may lie anywhere in its frame, and so does not give the CFA */
	bool lacks_records;   /* compilers agree on none, so nothing is inferred from the stack */

	struct bytes sigreturn_code;     /* the trampoline to which a signal handler returns */
	uint16_t sigreturn_context;      /* where mcontext_t then lies, from the stack pointer */
	bool sigreturn_cfi_is_deficient; /* Linux's CFI for it, if any, omits the context */

	struct register_layout layouts[LAYOUT_KIND_COUNT];
};

/* NULL unless stacks of that little-endian machine can be walked. */
const struct arch *arch_find(uint32_t machine);
/* Likewise, but 0 is the machine that this program runs on. */
const struct arch *arch_find_or_own(uint32_t machine);
/* By a name such as "x86-64", or that of uname -m, in any case. */
const struct arch *arch_named(const char *name);
const struct arch *arch_of_target(const struct unwind_target *target);

/* Such as "rsp"; NULL for all but the general registers and the program counter. */
const char *arch_register_name(const struct arch *arch, unsigned column);

/* Reads `words` in the given layout, of which they hold the entries whose bit is set in `present`.
 * False if they are too few, or lack the program counter. */
bool arch_import_registers(const struct arch *arch, enum layout_kind kind, uint64_t present,
			   struct bytes words, struct symd_registers *ret);

/* The rule of the signal trampoline. It points into `storage`. */
struct symd_rule arch_sigreturn_rule(const struct arch *arch,
				     struct symd_register_rule storage[SYMD_MAX_REGISTERS]);

/* Wraps an address as the machine would. */
static inline uint64_t arch_wrap(const struct arch *arch, uint64_t value)
{
	return arch->word_size == 4 ? (uint32_t)value : value;
}
