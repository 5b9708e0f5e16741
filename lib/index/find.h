/* Names to addresses. */
#pragma once

#include "index/symbols.h"

typedef ARRAY(struct symd_match) match_array;

/* Appends, in address order, the symbols called `name`, which may end in "@VERSION" or
 * "@@VERSION"; failing that, the sections. False when memory ran out. */
bool symbols_find(const struct symbols_part *symbols, struct bytes name, size_t name_index,
		  match_array *matches);
