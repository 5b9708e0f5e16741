/* Counts, which saturate and never wrap. */
#pragma once

#include "base/compiler.h"

static inline uint64_t multiply_saturating(uint64_t a, uint64_t b)
{
	return a && b > UINT64_MAX / a ? UINT64_MAX : a * b;
}

static inline void count_add(uint64_t *count, uint64_t more)
{
	*count = add_saturating(*count, more);
}

/* Decimal digits. False unless there are some, and they are all of `text`. */
static inline bool count_parse(const char *text, size_t length, uint64_t *ret)
{
	*ret = 0;
	for (size_t i = 0; i < length; i++) {
		if (text[i] < '0' || text[i] > '9')
			return false;
		*ret = add_saturating(multiply_saturating(*ret, 10), (uint64_t)(text[i] - '0'));
	}
	return length > 0;
}
