/* A borrowed run of bytes. */
#pragma once

#include <string.h>

#include "base/compiler.h"

struct bytes {
	const uint8_t *data;
	size_t size;
};

static inline struct bytes bytes_of(const void *data, size_t size)
{
	return (struct bytes){data, size};
}

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Whether the `size` bytes at `offset` lie within `whole`. */
static inline bool bytes_hold(struct bytes whole, uint64_t offset, uint64_t size)
{
	return offset <= whole.size && size <= whole.size - offset;
}

/* The string at `offset` of a string table, or NULL unless it starts and ends inside. */
static inline const char *bytes_string_at(struct bytes table, uint64_t offset)
{
	if (offset >= table.size)
		return NULL;
	if (table.data[table.size - 1] && !memchr(table.data + offset, 0, table.size - offset))
		return NULL;
	return (const char *)table.data + offset;
}

/* Little-endian loads at any alignment. */
static inline uint32_t load_u32(const void *from)
{
	uint32_t value;
	memcpy(&value, from, sizeof(value));
	return value;
}

static inline uint64_t load_u64(const void *from)
{
	uint64_t value;
	memcpy(&value, from, sizeof(value));
	return value;
}
