/* A line of JSON, as Docker and journalctl write. Frames are expanded within its strings, and all
 * else stays as it is. So a line of a document that is spread over many will do too. */
#include <ctype.h>

#include "base/line_reader.h"
#include "logs/expand.h"
#include "render/json.h"

/* Steps from an opening quote past the closing one. */
static bool skip_string(const char **at, const char *end)
{
	for (const char *next = *at + 1; next < end;
	     next += *next == '\\' && next + 1 < end ? 2 : 1)
		if (*next == '"') {
			*at = next + 1;
			return true;
		}
	return false;
}

static bool is_json(const char *at, const char *end)
{
	while (at < end) {
		if (*at != '"' && strchr("{}[],: \t0123456789+-.eEtrufalsn", *at))
			at++;
		else if (*at != '"' || !skip_string(&at, end))
			return false;
	}
	return true;
}

/* The first quote of the line's JSON, which may follow a logger's prefix; or NULL. */
static const char *find_json(struct log_line line)
{
	const char *quote = find_text(line.start, line.end, "\""), *at = quote;
	if (!quote)
		return NULL;
	while (at > line.start && isblank((unsigned char)at[-1]))
		at--;
	bool is_in_brackets = at > line.start && (at[-1] == '{' || at[-1] == '[');
	return (at == line.start || is_in_brackets) && is_json(quote, line.end) ? quote : NULL;
}

static void append_utf8(struct buffer *out, uint64_t code)
{
	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	buffer_append_char(out, (char)(more ? 0xff80 >> more | code >> 6 * more : code));
	while (more--)
		buffer_append_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static bool take_code_unit(const char **at, const char *end, uint64_t *ret)
{
	if (end - *at < 6 || memcmp(*at, "\\u", 2) != 0 || !text_parse_address(*at + 2, 4, ret))
		return false;
	*at += 6;
	return true;
}

/* Between the quotes. */
static void decode_string(const char *at, const char *end, struct buffer *out)
{
	static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
	uint64_t code, low;
	while (at < end) {
		if (take_code_unit(&at, end, &code)) {
			if (code >> 10 == 0xd800 >> 10 && take_code_unit(&at, end, &low))
				code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
			append_utf8(out, code);
			continue;
		}
		const char *letter = skip_text(&at, end, "\\") ? strchr(letters, *at) : NULL;
		buffer_append(out, letter ? &controls[letter - letters] : at, 1);
		at++;
	}
}

/* Returns whether any line of `text` was expanded. */
static bool expand_text(struct filter *filter, struct bytes text, struct buffer *out)
{
	struct buffer *own_out = filter->out;
	bool is_changed = false;
	filter->out = out;
	while (text.data && text.size) {
		size_t size = MIN(line_length(text) + 1, text.size);
		size += size < text.size && text.data[size - 1] == '\r' && text.data[size] == '\n';
		is_changed |= expand_text_line(filter, bytes_of(text.data, size));
		text = bytes_of(text.data + size, text.size - size);
	}
	filter->out = own_out;
	return is_changed;
}

int expand_json(struct filter *filter, struct log_line line)
{
	const char *copied = line.start, *at = find_json(line);
	if (!at)
		return 0;

	SCOPED(buffer) text = {0};
	SCOPED(buffer) expanded = {0};
	/* The members of a record count as one line, unless a string has several. */
	uint64_t line_number = filter->line_number, last_number = line_number;
	for (const char *start; (start = at = find_text(at, line.end, "\""));) {
		skip_string(&at, line.end);
		text.size = expanded.size = 0;
		decode_string(start + 1, at - 1, &text);
		filter->line_number = line_number - 1;
		if (expand_text(filter, buffer_bytes(&text), &expanded)) {
			copy_text(filter, copied, start);
			json_append_quoted(filter->out, buffer_text(&expanded), expanded.size);
			copied = at;
		}
		last_number = MAX(last_number, filter->line_number);
	}
	filter->line_number = last_number;
	copy_text(filter, copied, line.end);
	return text.failed || expanded.failed ? fail_memory(filter->err, "reading a log") : 1;
}
