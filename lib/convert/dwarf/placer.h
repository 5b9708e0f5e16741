/* Lays a unit's functions over its line table, and drafts the rows that result. */
#pragma once

#include "convert/dwarf/line_table.h"
#include "convert/dwarf/naming.h"

/* What the ELF file says of the code, against which the DWARF is checked. */
struct code_map {
	span_array sections; /* the executable ones, sorted and disjoint */
	struct symbol_list symbols;
	bool has_all_symbols; /* so that what they leave out is padding */
};

/* A function, or a call that was inlined into it. Number 0 is the function. */
struct instance {
	Dwarf_Die origin;
	uint32_t parent;
	uint32_t scope;              /* in the draft; 0 until a row needs it */
	struct source_position call; /* with the unit's number for the file */
};

/* For one thread. Its arrays are reused from one unit to the next. */
struct placer {
	const struct code_map *code;
	struct line_draft *draft;
	struct origins *origins;

	/* The unit. */
	struct unit *unit;
	struct line_table lines;
	uint64_t next_rank;
	enum symd_compiler compiler;
	uint32_t problem;         /* a string of the draft: what its answers lack */
	struct int_map functions; /* from an origin's address to the draft's function plus 1 */
	struct int_map
		placed; /* from an entry address plus 1 to that function's size and evidence */

	/* The function. */
	struct source_function function;
	enum evidence evidence;
	span_array ranges;
	ARRAY(struct instance) instances;
	span_array spans; /* of every instance, with its number as rank and value */
	span_array innermost;
};

void placer_clear(struct placer *placer);

/* Starts, or starts over, on a unit whose lines have been read. */
void placer_begin_unit(struct placer *placer, struct unit *unit, size_t unit_index);

/* Starts on a function. Returns 1, or 0 if it has no code in the module. */
int placer_begin_function(struct placer *placer, Dwarf_Die *die, const struct entry *entry,
			  struct symd_error *err);
/* Returns the number of the new instance, which was inlined into `parent`. */
int placer_add_call(struct placer *placer, Dwarf_Die *die, struct entry *entry, uint32_t parent,
		    struct symd_error *err);
int placer_end_function(struct placer *placer, struct symd_error *err);

/* Drafts the rows that no function has claimed, such as those of assembly. Returns whether a
 * function's symbol starts among them. */
bool placer_end_unit(struct placer *placer);

/* Drafts pieces that say nothing of `ranges` but the unit's problem. */
void placer_add_problem(struct placer *placer, const span_array *ranges);
