/* The contents of a section, inflated if they are compressed, and relocated. */
#pragma once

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
	struct bytes bytes;
	void *allocation; /* NULL when the bytes lie in the image */
};

/* Both of the above, without a copy where none is needed. A NULL section is empty. */
int section_read(const struct image *image, const struct image_section *section,
		 struct section_contents *ret, struct symd_error *err);
void section_contents_clear(struct section_contents *contents);
