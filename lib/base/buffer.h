/* Bytes being put together. A failed allocation sticks, so a writer checks once, at the end. */
#pragma once

#include <stdarg.h>

#include "base/bytes.h"

struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
	bool failed;
};

void buffer_clear(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Room for `size` more bytes, which the caller fills and adds to `buffer->size`; or NULL. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (UNLIKELY(size >= buffer->capacity - buffer->size) && !buffer_grow(buffer, size))
		return NULL;
	return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	uint8_t *to = buffer_reserve(buffer, size);
	if (to && size) {
		memcpy(to, data, size);
		buffer->size += size;
	}
}

static inline void buffer_append_char(struct buffer *buffer, char c)
{
	buffer_append(buffer, &c, 1);
}

/* Without its NUL. */
static inline void buffer_append_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

/* Appends `length` bytes and a NUL, and returns their offset. */
static inline size_t buffer_append_string(struct buffer *buffer, const char *text, size_t length)
{
	size_t offset = buffer->size;
	buffer_append(buffer, text, length);
	buffer_append_char(buffer, '\0');
	return offset;
}

PRINTF(2) void buffer_printf(struct buffer *buffer, const char *format, ...);
VPRINTF(2) void buffer_vprintf(struct buffer *buffer, const char *format, va_list args);

/* The contents as a string, valid until the next change; empty after a failure. */
const char *buffer_text(struct buffer *buffer);

static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
	return bytes_of(buffer->data, buffer->size);
}
