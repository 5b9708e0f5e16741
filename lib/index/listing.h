/* What lies in ranges of addresses, in address order, for the daemon and mapped clients alike. */
#pragma once

#include "index/index.h"

struct listing {
	const struct symd_range *ranges;
	size_t range_count;
	uint32_t name_flags; /* of NAME_FLAGS */

	/* The rest starts as zero. The listing goes on at `next_range`, from `next_addr` if that is
	 * past the range's start. */
	size_t next_range;
	uint64_t next_addr;
	uint32_t last_symbol; /* a hint, which may be anything */

	ARRAY(struct symd_symbol) symbols;
	ARRAY(struct symd_row) rows;
};

void listing_clear(struct listing *listing);

/* Both go on until the ranges are finished or `limit` items are listed, and are false when memory
 * ran out. The module must have its symbols. */

/* The symbols that start in the ranges. Aliases stay together, even past the limit. */
bool index_list_symbols(const struct symd_module *module, struct listing *listing, size_t limit);
/* The ranges, cut wherever their symbol or their frames change, less what has neither. */
bool index_list_rows(const struct symd_module *module, struct listing *listing, size_t limit);
