/* Addresses as people type and paste them. */
#pragma once

#include <symd.h>

#include "base/bytes.h"
#include "base/error.h"

/* Steps `*at` past the next word of a line and returns it, or false at the end. Words are separated
 * by spaces, commas or semicolons, and lose the quotes and brackets around them. Comments and the
 * frame numbers of a backtrace are skipped. */
bool next_address_word(const char **at, struct bytes *ret);

/* The ELF address that `word` names: "NAME", "NAME+0x1a", "NAME+26", or the kernel's
 * "NAME+0x1a/0x40", whose size picks among symbols of one name. NAME may be a section's. Fails with
 * ENXIO if there is no such name, and with ENOTUNIQ if there are several. Overwrites `result`. */
int resolve_name(struct symd_module *module, struct bytes word, struct symd_result *result,
		 uint64_t *ret, struct symd_error *err);

/* Whether the failure `r` is the fault of the word, rather than of the module or the daemon. */
static inline bool is_bad_word(int r)
{
	return r == -ENXIO || r == -ENOTUNIQ;
}

/* Completes `address`, whose module and flags are set. A number counts from `origin`. A name is
 * resolved as above, and is no file offset whatever the flags said. */
int parse_address_word(struct bytes word, uint64_t origin, struct symd_result *result,
		       struct symd_address *address, struct symd_error *err);

/* The runtime address that a word of a kernel's call trace names. Fails as resolve_name() does. */
int parse_kernel_word(const struct symd_kernel *kernel, struct bytes word,
		      struct symd_result *result, uint64_t *ret, struct symd_error *err);

/* Whether `word` of `line` is the "?" before a guessed frame, or the "[ext4]" after a module's. */
bool is_kernel_remark(const char *line, struct bytes word);
