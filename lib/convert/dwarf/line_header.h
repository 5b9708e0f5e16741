/* The header of a unit's line program, which also lists its source files (DWARF 5, 6.2.4). */
#pragma once

#include "base/array.h"
#include "base/cursor.h"
#include "convert/line_draft.h"

struct unit;

struct line_header {
	bool is_read;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t opcode_base;
	struct bytes operand_counts;
	struct cursor program;

	const char *unit_directory;
	ARRAY(const char *) directories; /* by number, as are the files */
	ARRAY(struct source_file {
		const char *name;
		uint64_t directory;
		uint32_t path; /* in the draft, once it has been asked for */
	}) files;
};

void line_header_clear(struct line_header *header);

/* Reads the header into the unit. One without a line program gets an empty one. */
int line_header_read(struct unit *unit, struct symd_error *err);
/* Adds the file that is described at `c` as before DWARF 5. False when memory ran out. */
bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c);

/* The draft's number for the path of the unit's file `number`; 0 if that is unknown. A unit must
 * always be asked with the same draft. */
uint32_t unit_path(struct unit *unit, uint64_t number, struct line_draft *draft);
