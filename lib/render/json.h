/* Writes JSON straight into a buffer. Commas are put in by looking at the last byte written, so
 * flush the buffer only between top-level values. `key` is NULL outside an object.
 * Jansson takes 27 times as long to write an answer with two frames. */
#pragma once

#include "base/text.h"

static ALWAYS_INLINE void json_key(struct buffer *out, const char *key)
{
	uint8_t last = out->size ? out->data[out->size - 1] : '\n';
	if (last != '{' && last != '[' && last != '\n')
		buffer_append_char(out, ',');
	if (key) {
		buffer_append_char(out, '"');
		buffer_append_text(out, key);
		buffer_append_text(out, "\":");
	}
}

/* `bracket` is '{' or '['. */
static ALWAYS_INLINE void json_open(struct buffer *out, const char *key, char bracket)
{
	json_key(out, key);
	buffer_append_char(out, bracket);
}

/* `brackets` such as "]" or "]}\n". */
static ALWAYS_INLINE void json_close(struct buffer *out, const char *brackets)
{
	buffer_append_text(out, brackets);
}

/* In quotes. A byte that is not part of valid UTF-8 becomes U+FFFD. */
void json_append_quoted(struct buffer *out, const char *text, size_t length);

/* Writes nothing if `text` is NULL. */
static ALWAYS_INLINE void json_string(struct buffer *out, const char *key, const char *text)
{
	if (!text)
		return;
	json_key(out, key);
	json_append_quoted(out, text, strlen(text));
}

static ALWAYS_INLINE void json_number(struct buffer *out, const char *key, uint64_t value)
{
	json_key(out, key);
	text_append_decimal(out, value);
}

/* Writes nothing for 0, which stands for unknown. */
static ALWAYS_INLINE void json_known_number(struct buffer *out, const char *key, uint64_t value)
{
	if (value)
		json_number(out, key, value);
}

static ALWAYS_INLINE void json_bool(struct buffer *out, const char *key, bool value)
{
	json_key(out, key);
	buffer_append_text(out, value ? "true" : "false");
}

/* As a string, "0x1a": many readers keep only 53 bits of a number. */
void json_address(struct buffer *out, const char *key, uint64_t value);
/* As a string of hex digits. */
void json_hex(struct buffer *out, const char *key, struct bytes bytes);
/* An array with a string for each line of `text`, which may be NULL. */
void json_lines(struct buffer *out, const char *key, const char *text);
