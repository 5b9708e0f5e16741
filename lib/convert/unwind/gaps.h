/* Where a binary has code, for the sources of rules that read it. False when memory ran out. */
#pragma once

#include "convert/elf/image.h"

/* Its executable sections or, in a file that has no section headers, segments. */
bool list_all_code(const struct image *binary, span_array *ret);

/* The code that lies in the file and outside `covered`, which must be flat. */
bool list_code_gaps(const struct image *binary, const span_array *covered, span_array *ret);

/* What the file holds of these addresses. */
struct bytes code_between(const struct image *binary, uint64_t start, uint64_t end);
