#include "convert/unwind/pattern.h"

static bool number_matches(uint64_t value, const char *digits, size_t count)
{
	for (; count; count--, value >>= 4)
		if (digits[count - 1] != '.' && digits[count - 1] != "0123456789abcdef"[value & 15])
			return false;
	return true;
}

uint64_t pattern_end(struct bytes code, uint64_t offset, const char *pattern)
{
	struct cursor c = cursor_from(code, offset, false);
	while (*pattern) {
		size_t count = strcspn(pattern, " ");
		if (!number_matches(cursor_uint(&c, count / 2), pattern, count) || c.overrun)
			return 0;
		pattern += count + (pattern[count] == ' ');
	}
	return code.size - cursor_left(&c);
}

uint64_t pattern_find(struct bytes code, uint64_t offset, const char *pattern)
{
	size_t stride = strcspn(pattern, " ") / 2;
	for (; offset < code.size; offset += stride) {
		uint64_t end = pattern_end(code, offset, pattern);
		if (end)
			return end;
	}
	return 0;
}
