/* Relocations: reading them, and applying those of a relocatable file to its tables. */
#pragma once

#include "base/cursor.h"
#include "convert/elf/image.h"

struct relocation {
	uint64_t offset;
	uint32_t type;
	uint32_t symbol;
	uint64_t addend; /* 0 in a SHT_REL section, whose addends lie in what is relocated */
};

/* The next entry of a SHT_REL or SHT_RELA section, over which `c` runs. False at the end. */
bool relocation_next(const struct image *image, const struct image_section *section,
		     struct cursor *c, struct relocation *ret);

/* Applies the relocations of `section`, if it has any, to its contents. Fails with ENOTSUP for a
 * type that no table of addresses is known to need. Any thread may call it. */
int relocate(const struct image *image, const struct image_section *section, uint8_t *contents,
	     size_t size, struct symd_error *err);
