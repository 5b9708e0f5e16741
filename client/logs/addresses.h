/* Addresses as people type and paste them. */
#pragma once

#include <symd.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/error.h"

/* Steps `*at` past the next word of a line and returns it, or false at the end. Words are separated
 * by spaces, commas or semicolons, and lose the quotes and brackets around them. Comments and the
 * frame numbers of a backtrace are skipped. */
bool next_address_word(const char **at, struct bytes *ret);

/* The ELF address that `word` names: "NAME", "NAME+0x1a", "NAME+26", or the kernel's
 * "NAME+0x1a/0x40", whose size must be the symbol's. NAME may be a section's. Fails with
 * ENXIO if there is no such symbol, and with ENOTUNIQ if there are several. Overwrites `result`. */
int resolve_name(struct symd_module *module, struct bytes word, struct symd_result *result,
		 uint64_t *ret, struct symd_error *err);

/* Whether the failure `r` is the fault of the word, rather than of the module or the daemon. */
static inline bool is_bad_word(int r)
{
	return r == -ENXIO || r == -ENOTUNIQ;
}

/* Like resolve_name(), for `address`, whose module and flags are set. The end of a symbol, as in
 * "NAME+0x40/0x40", is a return address. */
int parse_name_word(struct bytes word, struct symd_result *result, struct symd_address *address,
		    struct symd_error *err);
/* Also takes a number, which counts from `origin`. A name is no file offset, whatever the flags. */
int parse_address_word(struct bytes word, uint64_t origin, struct symd_result *result,
		       struct symd_address *address, struct symd_error *err);

struct hashed_symbol {
	uint64_t hash; /* of its name */
	const struct symd_jit_symbol *symbol;
};

/* Finds a kernel's symbols by name. They must not change meanwhile. */
struct kernel_names {
	const struct symd_kernel *kernel;
	ARRAY(struct hashed_symbol) by_hash; /* filled when it is first needed */
};

void kernel_names_clear(struct kernel_names *names);

/* Like parse_address_word(), for the runtime address that a word of a kernel's call trace names. */
int parse_kernel_word(struct kernel_names *names, struct bytes word, struct symd_result *result,
		      struct symd_address *address, struct symd_error *err);

/* Whether `word` of `line` is the "?" before a guessed frame, or the "[ext4]" after a module's. */
bool is_kernel_remark(const char *line, struct bytes word);
