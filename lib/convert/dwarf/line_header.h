/* The header of a unit's line program, which also lists its source files (DWARF 5, 6.2.4). */
#pragma once

#include "convert/builders/line_builder.h"
#include "convert/dwarf/unit.h"

/* Reads the header into the unit. One without a line program gets an empty one. */
int line_header_read(struct unit *unit, struct symd_error *err);
/* Adds the file that is described at `c` as before DWARF 5. False when memory ran out. */
bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c);

/* The builder's number for the path of the unit's file `number`; 0 if that is unknown. A unit must
 * always be asked with the same builder. */
uint32_t unit_path(struct unit *unit, uint64_t number, struct line_builder *builder);
