/* Stepping through the text of a line. */
#include <ctype.h>

#include "base/text.h"
#include "logs/expand.h"

bool skip_text(const char **at, const char *end, const char *text)
{
	size_t length = strlen(text);
	bool found = (size_t)(end - *at) >= length && memcmp(*at, text, length) == 0;
	*at += found ? length : 0;
	return found;
}

bool take_number(const char **at, const char *end, uint64_t *ret)
{
	const char *digits = *at;
	bool is_hex = skip_text(&digits, end, "0x");
	const char *stop = digits;
	*ret = 0;
	for (; stop < end && (is_hex ? isxdigit : isdigit)((unsigned char)*stop); stop++)
		*ret = *ret * 10 + (uint64_t)(*stop - '0');

	size_t length = (size_t)(stop - digits);
	if (is_hex ? !text_parse_address(digits, length, ret) : length == 0 || length > 19)
		return false;
	*at = stop;
	return true;
}

bool take_hex(const char **at, const char *end, uint64_t *ret)
{
	const char *stop = *at;
	skip_text(&stop, end, "0x");
	while (stop < end && isxdigit((unsigned char)*stop))
		stop++;
	if (!text_parse_address(*at, (size_t)(stop - *at), ret))
		return false;
	*at = stop;
	return true;
}

bool skip_blanks(const char **at, const char *end)
{
	const char *start = *at;
	while (skip_text(at, end, " ") || skip_text(at, end, "\t"))
		continue;
	return *at > start;
}

bool skip_past(const char **at, const char *end, const char *text)
{
	const char *found = find_text(*at, end, text);
	if (found)
		*at = found + strlen(text);
	return found;
}

struct bytes take_until(const char **at, const char *end, const char *stops)
{
	const char *start = *at;
	while (*at < end && !strchr(stops, **at))
		++*at;
	return between(start, *at);
}
