/* The rows of a unit's line program (DWARF 5, 6.2).
 *
 * Sequences are kept apart, since they can overlap: a linker leaves those of dropped code at
 * address 0 or near it, and gives those of folded functions the same address. libdw mixes them. */
#pragma once

#include "convert/dwarf/reader/unit.h"

/* Of several rows at one address only the last covers any code. The first, where a function
 * starts, is on its opening line. */
struct line_row {
	uint64_t start;
	uint32_t file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
	uint32_t first_file;
	uint32_t first_line;
	bool is_claimed; /* by a function */
};

struct sequence {
	uint64_t start;
	uint64_t end;
	uint64_t reach; /* the furthest end of this sequence and those before it */
	size_t first_row;
	size_t row_count; /* one more follows them, which starts at `end` */
	bool is_live;     /* it starts in the module's code, and no symbol speaks against it */
};

/* Zero is empty. */
struct line_table {
	ARRAY(struct line_row) rows;
	ARRAY(struct sequence) sequences; /* by start */
};

/* Replaces the table with the sequences of `header` that touch `code`, which is sorted and
 * disjoint. After a failure the table is empty. */
int line_table_read(struct line_table *table, struct line_header *header, const span_array *code,
		    struct symd_error *err);

/* The row of `sequence` that covers `elf_addr`. */
struct line_row *sequence_find(const struct line_table *table, const struct sequence *sequence,
			       uint64_t elf_addr);
