/* The list of a zip file's members. Android maps libraries straight out of an APK, which is one. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "elf/header.h"

#define ZIP_MAX_DIRECTORY_SIZE (64 * MIB)

struct zip_member {
	uint64_t header_offset;
	uint64_t size;
	const char *name;
	bool is_stored; /* and neither compressed nor encrypted */
};

struct zip {
	ARRAY(struct zip_member) members; /* in the order of the file */
	struct arena names;
};

void zip_clear(struct zip *zip);

/* Returns 0, -ENOEXEC unless those `size` bytes are a whole zip file within the limit, or -ENOMEM.
 * Clear `ret` in any case. */
int zip_read(struct symd_memory file, uint64_t size, struct zip *ret);

/* Where in the file a member's contents start; 0 unless it is stored and its header is whole. */
uint64_t zip_contents_offset(struct symd_memory file, const struct zip_member *member);
