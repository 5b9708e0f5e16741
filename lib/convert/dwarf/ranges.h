/* The addresses that an entry covers (DWARF 5, 2.17). */
#pragma once

#include "base/spans.h"
#include "convert/dwarf/unit.h"

/* Appends the entry's ranges that are not empty, in their order, each with `value` as its rank and
 * its value. Those of code that the linker dropped are among them. */
int ranges_read(const struct unit *unit, const struct entry_attributes *entry, uint64_t value,
		span_array *out, struct symd_error *err);
