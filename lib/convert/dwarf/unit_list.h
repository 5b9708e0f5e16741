/* Finds the units of .debug_info. */
#pragma once

#include "convert/dwarf/data.h"

struct unit_extent {
	uint64_t offset;
	uint64_t size;
	uint64_t root_offset; /* of its first entry; 0 if its header is damaged */
};

typedef ARRAY(struct unit_extent) unit_list;

/* libdw goes from one header to the next, and would lose every unit after a damaged one. So this
 * also overwrites damaged headers, with ones that lead to the next sound unit. False when memory
 * ran out. */
bool unit_list_read(struct debug_data *data, unit_list *units);
