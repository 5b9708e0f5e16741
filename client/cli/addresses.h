/* Addresses as people type and paste them. */
#pragma once

#include "cli/cli.h"

/* Steps `*at` past the next word of a line and returns it, or false at the end. Words are parted
 * by space, commas or semicolons, and lose the quotes and brackets around them. Comments and the
 * frame numbers of a backtrace are skipped. */
bool next_address_word(const char **at, struct bytes *ret);

struct name_suffix {
	uint64_t offset;
	uint64_t size;
	bool has_size;
};

/* Cuts "+0x1a", "+26" or "+0x1a/0x40" off `word`. */
struct name_suffix cut_name_suffix(char *word);

/* The ELF address that `word` names: "NAME", "NAME+0x1a", "NAME+26", or the kernel's
 * "NAME+0x1a/0x40", whose size picks among symbols of one name. NAME may be a section's. Fails with
 * ENXIO if there is no such name, and with ENOTUNIQ if there are several. Uses `cli->result`. */
int resolve_name(struct cli *cli, struct symd_module *module, struct bytes word, uint64_t *ret,
		 struct symd_error *err);

/* Completes `address`, whose module and flags are set. A number counts from `origin`. A name is
 * resolved as above, and is no file offset whatever the flags said. */
int parse_address_word(struct cli *cli, struct bytes word, uint64_t origin,
		       struct symd_address *address, struct symd_error *err);
