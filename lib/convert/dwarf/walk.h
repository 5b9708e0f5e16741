/* Walks the entries of a unit, to find its functions and the calls that were inlined into them. */
#pragma once

#include "convert/dwarf/emitter.h"

/* Emits all of a unit whose lines the emitter has read. `end` is where its entries end. */
int walk_unit(struct emitter *emitter, struct unit *unit, size_t unit_index, const uint8_t *end,
	      struct symd_error *err);
