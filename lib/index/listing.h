/* What lies in ranges of addresses, in address order. The daemon and mapped clients both run this.
 * The structs are laid out like struct symd_range, symd_symbol and symd_row, and mean the same. */
#pragma once

#include "index/index.h"

struct address_range {
	uint64_t start;
	uint64_t end;
};

enum listed_symbol_flag {
	LISTED_FUNCTION = 1 << 0,
	LISTED_OBJECT = 1 << 1,
	LISTED_GLOBAL = 1 << 2,
	LISTED_WEAK = 1 << 3,
};

struct listed_symbol {
	size_t range_index;
	const char *name; /* these two lie in the parts */
	const char *version;
	uint64_t elf_addr;
	uint64_t size;
	uint32_t flags; /* enum listed_symbol_flag */
};

struct listed_row {
	size_t range_index;
	uint64_t start;
	uint64_t end;
	uint32_t compiler; /* enum compiler */
};

/* Set the first three, and leave the rest zero. */
struct listing {
	const struct address_range *ranges;
	size_t range_count;
	bool demangle;

	/* Where it goes on: the first range that is not finished, from this address if it is later
	 * than the range's start. */
	size_t next_range;
	uint64_t next_addr;

	ARRAY(struct listed_symbol) symbols;
	ARRAY(struct listed_row) rows;
};

void listing_clear(struct listing *listing);

/* Both go on until the ranges are finished or `limit` items are listed, and are false when memory
 * ran out. The index must have its symbols. */

/* The symbols that start in the ranges. Aliases stay together, even past the limit. */
bool index_list_symbols(const struct index *index, struct listing *listing, size_t limit);
/* The ranges, cut wherever their symbol or their frames change, less what has neither. */
bool index_list_rows(const struct index *index, struct listing *listing, size_t limit);
