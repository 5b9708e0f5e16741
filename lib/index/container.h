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

/* Opens a part's chunks. The first failure sticks, so the calls need no checks; but use nothing
 * that they gave unless `failure` is still 0. */
struct part_reader {
	const struct container *container;
	struct symd_error *err;
	int failure;
};

/* Fails, saying `what` of the chunk `id`, unless `is_sound`. Returns `is_sound`. */
bool part_reader_require(struct part_reader *reader, bool is_sound, const char *id,
			 const char *what);

/* A chunk that starts with a plain struct of that size. */
const void *part_reader_struct(struct part_reader *reader, const char *id, size_t size);
/* A chunk that is an array of plain structs. */
const void *part_reader_array(struct part_reader *reader, const char *id, size_t item_size,
			      size_t *ret_count);
/* A chunk of NUL-terminated strings, in which every offset is therefore a string. */
struct bytes part_reader_strings(struct part_reader *reader, const char *id);

/* For validators: describes damage to the chunk `id`. */
#define fail_damaged(err, id, what) fail(err, EBADMSG, "chunk \"%s\": %s", id, what)

/* The string at a validated offset of a chunk of strings; NULL for offset 0. */
static inline const char *string_or_null(struct bytes strings, uint64_t offset)
{
	/* Without a branch, which whole batches of lookups would mispredict. */
	const char *choices[] = {NULL, (const char *)strings.data + offset};
	return choices[offset != 0];
}
