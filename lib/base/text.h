/* Numbers and foreign names, to and from text. */
#pragma once

#include "base/buffer.h"

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

void text_append_decimal(struct buffer *out, uint64_t value);
/* As printf()'s "%*u" and "%*x" do, but with `fill` before the digits. */
void text_append_wide_decimal(struct buffer *out, uint64_t value, size_t width, char fill);
void text_append_wide_hex(struct buffer *out, uint64_t value, size_t width, char fill);
/* With "0x" before it. */
void text_append_address(struct buffer *out, uint64_t value);
/* Two lower-case digits a byte. */
void text_append_hex(struct buffer *out, struct bytes bytes);
/* Whether it is all ASCII from ' ' to '~'. */
bool text_is_printable(const char *text, size_t length);
/* Writes control characters as \xNN, so that a name cannot forge a line or drive a terminal. */
void text_append_escaped(struct buffer *out, const char *text);
VPRINTF(2) void text_vprintf_escaped(struct buffer *out, const char *format, va_list args);

/* Without a byte order mark and the white space at either end, as text from a file may have. */
struct bytes text_trim(const char *text);

/* Hex digits of either case, with or without "0x". False unless they are all of `text` and fit. */
bool text_parse_address(const char *text, size_t length, uint64_t *ret);
/* Appends the bytes that `text` spells. False unless it is a positive, even number of digits. */
bool text_parse_hex(const char *text, struct buffer *out);
/* A count with an optional K, M, G or T, in powers of 1,024: "512M", "2GiB". */
bool text_parse_size(const char *text, uint64_t *ret);
