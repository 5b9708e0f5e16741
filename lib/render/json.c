#include "render/json.h"

#include "base/utf8.h"

/* How many bytes need no care, counted eight at a time as far as that goes. */
static size_t plain_length(const uint8_t *text, size_t length)
{
	const uint64_t ones = 0x0101010101010101;
	size_t i = 0;
	for (; i + 8 <= length; i += 8) {
		uint64_t word = load_u64(text + i);
		uint64_t special = word | (word - ' ' * ones) | ((word ^ '"' * ones) - ones) |
				   ((word ^ '\\' * ones) - ones);
		if (special & 0x80 * ones)
			break;
	}
	while (i < length && text[i] >= ' ' && text[i] < 0x80 && text[i] != '"' && text[i] != '\\')
		i++;
	return i;
}

static size_t append_special(struct buffer *out, const uint8_t *at, size_t left)
{
	if (*at == '"' || *at == '\\') {
		buffer_append(out, (uint8_t[]){'\\', *at}, 2);
		return 1;
	}

	size_t length = *at < ' ' ? 0 : utf8_length(bytes_of(at, left));
	if (length)
		buffer_append(out, at, length);
	else
		buffer_printf(out, "\\u%04x", *at < ' ' ? *at : 0xfffd);
	return MAX(length, 1);
}

void json_append_quoted(struct buffer *out, const char *text, size_t length)
{
	const uint8_t *at = (const uint8_t *)text;
	const uint8_t *end = at + length;
	buffer_append_char(out, '"');
	while (at < end) {
		size_t plain = plain_length(at, (size_t)(end - at));
		buffer_append(out, at, plain);
		at += plain;
		if (at < end)
			at += append_special(out, at, (size_t)(end - at));
	}
	buffer_append_char(out, '"');
}

void json_address(struct buffer *out, const char *key, uint64_t value)
{
	json_open(out, key, '"');
	text_append_address(out, value);
	json_close(out, "\"");
}

void json_hex(struct buffer *out, const char *key, struct bytes bytes)
{
	json_open(out, key, '"');
	text_append_hex(out, bytes);
	json_close(out, "\"");
}

void json_lines(struct buffer *out, const char *key, const char *text)
{
	json_open(out, key, '[');
	while (text && *text) {
		size_t length = strcspn(text, "\n");
		json_key(out, NULL);
		json_append_quoted(out, text, length);
		text += length + (text[length] == '\n');
	}
	json_close(out, "]");
}
