/* Recognizing known instructions. A pattern is little-endian numbers in hexadecimal, with a space
 * between them and a dot for any digit: bytes as "48 8b 6. 38", or words as "d65f03c0". */
#pragma once

#include "base/cursor.h"

/* Where the pattern ends if it starts at `offset`; otherwise 0. */
uint64_t pattern_end(struct bytes code, uint64_t offset, const char *pattern);

/* Where its first match at or after `offset` ends, or 0. A pattern of words goes by whole words. */
uint64_t pattern_find(struct bytes code, uint64_t offset, const char *pattern);
