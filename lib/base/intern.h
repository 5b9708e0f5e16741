/* Stores each distinct record or string once, back to back in order of first appearance, which
 * is how parts hold them. One interner takes either strings or records of one size. Zero is an
 * empty interner. Failure sticks in `data.failed`, and what is added then gets 0. */
#pragma once

#include "base/buffer.h"

struct interner {
	struct buffer data; /* at most 4 GiB */
	struct intern_slot *slots;
	uint32_t count;
	uint32_t slot_count;
};

void interner_clear(struct interner *interner);
/* Empties it, but keeps its memory. */
void interner_reset(struct interner *interner);

/* Returns the record's index. It must have no padding. */
uint32_t intern_record(struct interner *interner, const void *record, size_t size);

/* Returns the offset of a NUL-terminated copy. The empty string is at 0. */
uint32_t intern_string(struct interner *interner, const char *text, size_t length);

static inline const char *interned_string(const struct interner *interner, uint32_t offset)
{
	return offset ? (const char *)interner->data.data + offset : "";
}
