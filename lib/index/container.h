/* Finding and checking the chunks of a mapped part. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "index/format.h"

struct container {
	const struct part_header *header; /* the start of the mapping */
	const struct part_chunk *chunks;
};

/* Checks the header and the chunk table of `file`, which must be aligned like a chunk. Fails
 * with EPROTONOSUPPORT for a format that this build cannot read, and otherwise with EBADMSG. */
int container_open(struct container *container, struct bytes file, struct symd_error *err);

/* Reads the whole part to compare its checksum. */
int container_verify(const struct container *container, struct symd_error *err);

/* An absent chunk is empty. */
struct bytes container_chunk(const struct container *container, const char *id);

/* A chunk that is an array of plain structs. `ret_items` points to a pointer to them. */
int container_array(const struct container *container, const char *id, size_t item_size,
		    void *ret_items, size_t *ret_count, struct symd_error *err);

/* A chunk of NUL-terminated strings, in which every offset is therefore a string. */
int container_strings(const struct container *container, const char *id, struct bytes *ret,
		      struct symd_error *err);

/* For validators: describes damage to the chunk `id`. */
#define fail_damaged(err, id, what) fail(err, EBADMSG, "chunk \"%s\": %s", id, what)

/* The string at a validated offset of a chunk of strings; NULL for offset 0. */
static inline const char *string_or_null(struct bytes strings, uint64_t offset)
{
	/* Without a branch, which whole batches of lookups would mispredict. */
	const char *choices[] = {NULL, (const char *)strings.data + offset};
	return choices[offset != 0];
}
