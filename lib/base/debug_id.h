/* What Breakpad and Sentry call a module by: the first 16 bytes of its build id, padded with zeros.
 * They spell it as a GUID, whose first three fields are little-endian. */
#pragma once

#include "base/buffer.h"

#define DEBUG_ID_SIZE 16

struct debug_id {
	uint8_t bytes[DEBUG_ID_SIZE]; /* in the order of the build id */
};

struct debug_id debug_id_of(struct bytes build_id);
bool debug_id_names(const struct debug_id *id, struct bytes build_id);

/* Takes Breakpad's 33 digits, of which the last is 0, or Sentry's UUID; in either case. */
bool debug_id_parse(struct bytes text, struct debug_id *ret);
static inline bool is_debug_id(const char *text)
{
	return debug_id_parse(bytes_of(text, strlen(text)), &(struct debug_id){0});
}

/* In Breakpad's spelling. */
void debug_id_append(struct buffer *out, const struct debug_id *id);

/* The bytes that every build id with this debug id starts with. */
struct bytes debug_id_prefix(const struct debug_id *id);
