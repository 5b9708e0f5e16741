/* The code that each unit says it describes: in .debug_aranges, or else in its first entry. */
#pragma once

#include "convert/dwarf/unit.h"

/* Zero is empty. */
struct claims {
	span_array spans; /* by unit, whose index is their value; a unit's are sorted and apart */
	size_t *firsts;   /* for each unit, and one more: where its spans begin */
};

/* `entries` reads `files.own`. What is damaged claims nothing. False when memory ran out. */
bool claims_read(struct claims *claims, struct unit_files files, const unit_list *units,
		 Dwarf *entries);
void claims_clear(struct claims *claims);

/* The result borrows its items. */
static inline span_array claims_of_unit(const struct claims *claims, size_t unit_index)
{
	size_t first = claims->firsts[unit_index];
	return (span_array){.items = claims->spans.items + first,
			    .count = claims->firsts[unit_index + 1] - first};
}
