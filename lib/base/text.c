#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

static const char digits[] = "0123456789abcdef";

/* snprintf() takes 4.5 times as long to write an address. */
static ALWAYS_INLINE void append_number(struct buffer *out, uint64_t value, unsigned base,
					size_t width, char fill)
{
	size_t length = 1;
	for (uint64_t rest = value / base; rest; rest /= base)
		length++;
	size_t size = MAX(length, width);
	uint8_t *to = buffer_reserve(out, size);
	if (!to)
		return;

	memset(to, fill, size - length);
	for (size_t i = 1; i <= length; i++, value /= base)
		to[size - i] = digits[value % base];
	out->size += size;
}

void text_append_decimal(struct buffer *out, uint64_t value)
{
	append_number(out, value, 10, 0, 0);
}

void text_append_wide_decimal(struct buffer *out, uint64_t value, size_t width, char fill)
{
	append_number(out, value, 10, width, fill);
}

void text_append_wide_hex(struct buffer *out, uint64_t value, size_t width, char fill)
{
	append_number(out, value, 16, width, fill);
}

void text_append_address(struct buffer *out, uint64_t value)
{
	buffer_append_text(out, "0x");
	append_number(out, value, 16, 0, 0);
}

void text_append_hex(struct buffer *out, struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++) {
		buffer_append_char(out, digits[bytes.data[i] >> 4]);
		buffer_append_char(out, digits[bytes.data[i] & 0xf]);
	}
}

/* Names are long and nearly always plain, so they are checked eight bytes at a time. */
bool text_is_printable(const char *text, size_t length)
{
	const uint64_t ones = 0x0101010101010101;
	uint64_t last = 'x' * ones;
	if (length >= 8)
		last = load_u64(text + length - 8);
	else
		memcpy(&last, text, length);

	uint64_t outside = (last - ' ' * ones) | (last + ones) | last;
	for (size_t i = 0; i + 8 < length; i += 8) {
		uint64_t word = load_u64(text + i);
		outside |= (word - ' ' * ones) | (word + ones) | word;
	}
	return !(outside & 0x80 * ones);
}

/* C0 controls and DEL are one byte; C1 controls are two in UTF-8. */
static size_t control_length(const uint8_t *at)
{
	if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
		return 2;
	return at[0] < ' ' || at[0] == 0x7f;
}

void text_append_escaped(struct buffer *out, const char *text)
{
	size_t length = strlen(text);
	if (LIKELY(text_is_printable(text, length))) {
		buffer_append(out, text, length);
		return;
	}

	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		size_t control = control_length(at);
		if (!control)
			buffer_append(out, at++, 1);
		for (; control; control--)
			buffer_printf(out, "\\x%02x", *at++);
	}
}

void text_vprintf_escaped(struct buffer *out, const char *format, va_list args)
{
	SCOPED(buffer) text = {0};
	buffer_vprintf(&text, format, args);
	text_append_escaped(out, buffer_text(&text));
	out->failed |= text.failed;
}

static int hex_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 'a' - 'A';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

struct bytes text_trim(const char *text)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf", spaces[] = " \t\r\n";
	if (starts_with(text, byte_order_mark))
		text += strlen(byte_order_mark);
	text += strspn(text, spaces);
	size_t length = strlen(text);
	while (length && strchr(spaces, text[length - 1]))
		length--;
	return bytes_of(text, length);
}

/* strtoull() is nearly as fast (30 ns to 26), but needs a NUL, and accepts signs and spaces. */
bool text_parse_address(const char *text, size_t length, uint64_t *ret)
{
	size_t i = length > 2 && text[0] == '0' && (text[1] == 'x' || text[1] == 'X') ? 2 : 0;
	uint64_t value = 0;
	for (; i < length; i++) {
		int digit = hex_value(text[i]);
		if (digit < 0 || value >> 60)
			return false;
		value = value << 4 | (uint64_t)digit;
	}
	*ret = value;
	return length > 0;
}

bool text_parse_hex(const char *text, struct buffer *out)
{
	do {
		if (hex_value(text[0]) < 0 || hex_value(text[1]) < 0)
			return false;
		buffer_append_char(out, (char)(hex_value(text[0]) * 16 + hex_value(text[1])));
		text += 2;
	} while (*text);
	return true;
}

bool text_parse_size(const char *text, uint64_t *ret)
{
	static const char units[] = "KMGT";
	char *rest;
	errno = 0;
	uint64_t count = strtoull(text, &rest, 10);
	if (!isdigit((unsigned char)text[0]) || errno)
		return false;

	const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
	unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
	if (unit)
		rest += rest[1] == 'i' ? 2 : 1;
	*ret = count << shift;
	return (!*rest || strcasecmp(rest, "B") == 0) && *ret >> shift == count;
}
