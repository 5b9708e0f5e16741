/* The code that each unit says it describes: in .debug_aranges, or else in its first entry. */
#pragma once

#include "convert/dwarf/reader/unit.h"

/* One set of .debug_aranges (DWARF 5, 6.1.2). */
struct arange_set {
	uint64_t unit_offset; /* first, as the key */
	struct cursor tuples;
	uint8_t address_size;
};

/* Zero is empty. */
struct claims {
	span_array spans; /* by unit, whose index is their value; a unit's are sorted and apart */
	ARRAY(size_t) firsts; /* for each unit that is read, and one more: where its spans begin */
	ARRAY(struct arange_set) sets;
	size_t next_set;
};

/* Reads on, to the claims of the first `count` units. `entries` reads `files.own`. What is damaged
 * claims nothing. False when memory ran out. */
bool claims_read(struct claims *claims, struct unit_files files, const struct unit_extent *units,
		 size_t count, Dwarf *entries);
void claims_clear(struct claims *claims);

/* The result borrows its items. */
static inline span_array claims_of_unit(const struct claims *claims, size_t unit_index)
{
	size_t first = claims->firsts.items[unit_index];
	return (span_array){.items = claims->spans.items + first,
			    .count = claims->firsts.items[unit_index + 1] - first};
}
