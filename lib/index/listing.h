/* What lies in ranges of addresses, in address order. The daemon and mapped clients both run this.
 */
#pragma once

#include "index/index.h"

/* Set the first three, and leave the rest zero. */
struct listing {
	const struct symd_range *ranges;
	size_t range_count;
	bool demangle;

	/* Where it goes on: the first range that is not finished, from this address if it is later
	 * than the range's start. */
	size_t next_range;
	uint64_t next_addr;

	ARRAY(struct symd_symbol) symbols;
	ARRAY(struct symd_row) rows;
};

void listing_clear(struct listing *listing);

/* Both go on until the ranges are finished or `limit` items are listed, and are false when memory
 * ran out. The index must have its symbols. */

/* The symbols that start in the ranges. Aliases stay together, even past the limit. */
bool index_list_symbols(const struct symd_module *index, struct listing *listing, size_t limit);
/* The ranges, cut wherever their symbol or their frames change, less what has neither. */
bool index_list_rows(const struct symd_module *index, struct listing *listing, size_t limit);
