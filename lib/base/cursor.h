/* The one reader of untrusted bytes. A read past the end gives 0 and sets `overrun` for good, so
 * a decoder reads straight down and checks before a value sizes, indexes or loops. */
#pragma once

#include <byteswap.h>

#include "base/bytes.h"

struct cursor {
	const uint8_t *at;
	const uint8_t *end;
	bool big_endian;
	bool overrun;
};

static inline struct cursor cursor_over(struct bytes bytes, bool big_endian)
{
	const uint8_t *start = bytes.data ? bytes.data : (const uint8_t *)"";
	return (struct cursor){.at = start, .end = start + bytes.size, .big_endian = big_endian};
}

static inline size_t cursor_left(const struct cursor *c)
{
	return (size_t)(c->end - c->at);
}

static inline void cursor_fail(struct cursor *c)
{
	c->at = c->end;
	c->overrun = true;
}

/* The next `size` bytes, or none on overrun. */
static inline struct bytes cursor_bytes(struct cursor *c, uint64_t size)
{
	if (UNLIKELY(size > cursor_left(c))) {
		cursor_fail(c);
		return (struct bytes){0};
	}
	c->at += size;
	return bytes_of(c->at - size, size);
}

static inline void cursor_skip(struct cursor *c, uint64_t size)
{
	cursor_bytes(c, size);
}

/* A cursor from `offset` on, which has overrun if that is past the end. */
static inline struct cursor cursor_from(struct bytes bytes, uint64_t offset, bool big_endian)
{
	struct cursor c = cursor_over(bytes, big_endian);
	cursor_skip(&c, offset);
	return c;
}

/* Steps over the next `size` bytes and returns a cursor confined to them. */
static inline struct cursor cursor_slice(struct cursor *c, uint64_t size)
{
	struct cursor slice = cursor_over(cursor_bytes(c, size), c->big_endian);
	slice.overrun = c->overrun;
	return slice;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *c, size_t size)
{
	if (UNLIKELY(size == 0 || size > 8 || size > cursor_left(c))) {
		cursor_fail(c);
		return 0;
	}
	uint64_t value = 0;
	/* So that addresses and offsets, whose size is a variable, are one load too. */
	if (size == 8)
		value = load_u64(c->at);
	else if (size == 4)
		value = load_u32(c->at);
	else
		memcpy(&value, c->at, size);
	c->at += size;
	return size > 1 && c->big_endian ? bswap_64(value) >> (64 - 8 * size) : value;
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return (uint8_t)cursor_uint(c, 1);
}

static inline uint16_t cursor_u16(struct cursor *c)
{
	return (uint16_t)cursor_uint(c, 2);
}

static inline uint32_t cursor_u32(struct cursor *c)
{
	return (uint32_t)cursor_uint(c, 4);
}

static inline uint64_t cursor_u64(struct cursor *c)
{
	return cursor_uint(c, 8);
}

/* LEB128 of any length; bits past the 64th are dropped. */
static inline uint64_t cursor_leb(struct cursor *c, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;
	do {
		byte = cursor_u8(c);
		if (shift < 64) {
			value |= (uint64_t)(byte & 0x7f) << shift;
			shift += 7;
		}
	} while (byte & 0x80);
	if (is_signed && shift < 64 && (byte & 0x40))
		value |= UINT64_MAX << shift;
	return value;
}

static inline uint64_t cursor_uleb(struct cursor *c)
{
	return cursor_leb(c, false);
}

static inline int64_t cursor_sleb(struct cursor *c)
{
	return (int64_t)cursor_leb(c, true);
}

/* A NUL-terminated string; the empty one on overrun. */
static inline const char *cursor_string(struct cursor *c)
{
	const uint8_t *nul = memchr(c->at, 0, cursor_left(c));
	if (!nul) {
		cursor_fail(c);
		return "";
	}
	const char *string = (const char *)c->at;
	c->at = nul + 1;
	return string;
}

/* DWARF's initial length (7.4): steps over the record and returns a cursor confined to its body.
 * `offset_size` gets 4, or 8 for the 64-bit format. */
static inline struct cursor cursor_dwarf_record(struct cursor *c, uint8_t *offset_size)
{
	uint64_t length = cursor_u32(c);
	*offset_size = length == UINT32_MAX ? 8 : 4;
	return cursor_slice(c, length == UINT32_MAX ? cursor_u64(c) : length);
}
