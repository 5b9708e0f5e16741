/* Rules for code that often has no CFI, but that its instructions give away: PLT stubs, for which
 * only some linkers write CFI, i386's pc thunks, and the trampoline to which a signal handler
 * returns. And for Go's switches of stacks, whose CFI is wrong. */
#pragma once

#include "convert/elf/image.h"
#include "unwind/arch.h"

enum stub_kind {
	STUB_CALLED,
	STUB_SIGRETURN,
	STUB_OUTERMOST, /* it has no caller, whatever its CFI says */
	STUB_NO_RULE,   /* its caller is not where its CFI says */
};

struct stub {
	uint64_t start;
	uint64_t end;
	enum stub_kind kind;
	uint8_t pushed_words; /* of a PLT stub, since it was called */
};

typedef ARRAY(struct stub) stub_array;

/* Where two overlap, the later holds. False when memory ran out. */
bool stubs_find(const struct image *binary, const struct arch *arch, stub_array *stubs);

/* The rule points into `storage`. Not for a STUB_NO_RULE. */
struct symd_rule stub_rule(const struct arch *arch, const struct stub *stub,
			   struct symd_register_rule storage[SYMD_MAX_REGISTERS]);

/* Whether the code from a program's entry point to the end of this gap in its CFI is short enough
 * to be nothing but the entry routine. The dynamic linker's is such, and ends the stacks of all
 * constructors. */
bool stubs_entry_fills(const struct image *binary, uint64_t gap_start, uint64_t gap_end);
/* Says that there is no caller. */
struct symd_rule stubs_entry_rule(const struct arch *arch, struct symd_register_rule *storage);
