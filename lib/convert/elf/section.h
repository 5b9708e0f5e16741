/* The contents of a section, inflated if they are compressed, and relocated. */
#pragma once

#include "base/cursor.h"
#include "convert/elf/image.h"

enum compression {
	COMPRESSION_NONE,
	COMPRESSION_ZLIB,
	COMPRESSION_ZSTD,
};

struct packed_section {
	const struct image *image;
	const struct image_section *section;
	enum compression compression;
	struct bytes payload;
	uint64_t size; /* once inflated */
};

/* Whether the payload is the contents. */
static inline bool section_is_plain(const struct packed_section *packed)
{
	return packed->compression == COMPRESSION_NONE && !packed->section->relocations;
}

/* Reads the compression header, if there is one. Fails with ENOTSUP for an unknown type. */
int section_inspect(const struct image *image, const struct image_section *section,
		    struct packed_section *ret, struct symd_error *err);
/* Fills the `packed->size` bytes at `to`. Any thread may call it. */
int section_unpack(const struct packed_section *packed, uint8_t *to, struct symd_error *err);

struct section_contents {
	void *allocation; /* first, for AUTO_FREE; NULL when the bytes lie in the image */
	struct bytes bytes;
};

/* Both of the above, without a copy where none is needed. A NULL section is empty. */
int section_read(const struct image *image, const struct image_section *section,
		 struct section_contents *ret, struct symd_error *err);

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
