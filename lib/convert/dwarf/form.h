/* The values of attributes, and of the fields of a line program's header (DWARF 5, 7.5.5). */
#pragma once

#include "base/cursor.h"

struct encoding {
	uint16_t version;
	uint8_t address_size;
	uint8_t offset_size;
	bool big_endian;
};

/* The form says whether the number is a constant, an address, an offset or an index. */
struct value {
	uint32_t form;
	uint64_t number;
	const char *text; /* of DW_FORM_string */
};

/* Steps over a block. A form that is unknown, or never holds what we read, fails the cursor. */
struct value value_read(struct cursor *c, uint64_t form, const struct encoding *encoding);

/* Whether it is an index into .debug_addr. */
bool form_is_address_index(uint32_t form);
