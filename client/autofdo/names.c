#include "autofdo/names.h"

#include <ctype.h>
#include <string.h>

static const struct suffix {
	const char *text;
	bool needs_number;
	uint32_t traits;
} suffixes[] = {
	// clang-format off
	{".cold", false, CLONE_IS_BLOCKS},
	{".__part", true, CLONE_IS_BLOCKS}, /* clang's basic block sections */
	{".eh", false, CLONE_IS_BLOCKS},    /* their landing pads */
	{".part", true, CLONE_IS_PART},
	{".isra", true, 0},
	{".constprop", true, 0},
	{".lto_priv", true, 0},
	{".localalias", false, 0},
	{".llvm", true, 0},
	{".specialized", true, 0},
	// clang-format on
};

/* The length without a last ".123". */
static size_t before_number(const char *name, size_t length)
{
	size_t end = length;
	while (end && isdigit((unsigned char)name[end - 1]))
		end--;
	return end && end < length && name[end - 1] == '.' ? end - 1 : length;
}

static bool strip_suffix(const char *name, struct original *original)
{
	size_t end = before_number(name, original->length);
	for (const struct suffix *suffix = suffixes; suffix < suffixes + COUNT_OF(suffixes);
	     suffix++) {
		size_t length = strlen(suffix->text);
		if (end > length && memcmp(name + end - length, suffix->text, length) == 0 &&
		    (end < original->length || !suffix->needs_number)) {
			original->length = end - length;
			original->traits |= suffix->traits;
			return true;
		}
	}
	return false;
}

struct original original_of(const char *name)
{
	struct original original = {strlen(name), 0};
	while (strip_suffix(name, &original))
		;
	return original;
}

bool have_one_original(const char *a, const char *b)
{
	size_t length = original_of(a).length;
	return length == original_of(b).length && memcmp(a, b, length) == 0;
}
