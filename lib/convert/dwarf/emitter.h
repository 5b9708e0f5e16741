/* Lays a unit's functions over its line table, and emits the rows that result. */
#pragma once

#include "convert/dwarf/declaration.h"
#include "convert/dwarf/reader/line_table.h"

/* What the ELF file says of the code, against which the DWARF is checked. */
struct code_map {
	span_array sections; /* the executable ones, sorted and disjoint */
	struct symbol_list symbols;
	bool has_all_symbols; /* no function that a compiler made lacks one */
};

/* A piece's rank. From the top: whether a symbol confirms it and its unit claims it, its evidence,
 * and a count that falls with each unit and each piece of it. */
#define RANK_IS_CLAIMED ((uint64_t)1 << 62)
#define RANK_EVIDENCE_SHIFT 60
#define RANK_UNIT_SHIFT 32

static inline uint64_t unit_rank(size_t unit_index)
{
	return ((uint64_t)1 << RANK_EVIDENCE_SHIFT) -
	       ((uint64_t)(unit_index + 1) << RANK_UNIT_SHIFT);
}

static inline uint64_t lowest_claimed_rank(enum evidence evidence, size_t unit_index)
{
	return RANK_IS_CLAIMED | (uint64_t)evidence << RANK_EVIDENCE_SHIFT | unit_rank(unit_index);
}

/* A function, or a call that was inlined into it. Number 0 is the function. */
struct instance {
	Dwarf_Die origin;
	uint32_t parent;
	uint32_t scope;              /* in the builder; 0 until a row needs it */
	struct source_position call; /* with the unit's number for the file */
};

struct emitted_function {
	uint64_t size; /* of its first range */
	enum evidence evidence;
};

/* For one thread. Its arrays are reused from one unit to the next. */
struct emitter {
	const struct code_map *code;
	struct line_builder *builder;
	struct declaration_reader *declarations;

	/* The unit. */
	struct unit *unit;
	struct line_table lines;
	span_array claims; /* borrowed */
	uint64_t next_rank;
	enum symd_compiler compiler;
	uint32_t problem;         /* a string of the builder: what its answers lack */
	struct int_map functions; /* from an origin's address to the builder's function plus 1 */
	ARRAY(struct emitted_function) emitted;
	struct int_map emitted_at; /* from an entry address to an index in `emitted`, each plus 1 */

	/* The function. */
	struct source_function function;
	enum evidence evidence;
	span_array ranges;
	ARRAY(struct instance) instances;
	span_array spans; /* of every instance, with its number as rank and value */
	span_array innermost;
	struct built_caller caller; /* if the builder keeps calls */
};

void emitter_clear(struct emitter *emitter);

/* Whether the unit's functions are kept within its claims and its line sequences. */
static inline bool emitter_is_bounded(const struct emitter *emitter)
{
	return emitter->claims.count && emitter->lines.sequences.count;
}

/* Starts, or starts over, on a unit whose lines have been read. */
void emitter_begin_unit(struct emitter *emitter, struct unit *unit, size_t unit_index);

/* Starts on a function. Returns 1, or 0 if it has no code in the module. */
int emitter_begin_function(struct emitter *emitter, Dwarf_Die *die, struct symd_error *err);
/* Returns the number of the new instance, which was inlined into `parent`. */
int emitter_add_call(struct emitter *emitter, Dwarf_Die *die, uint32_t parent,
		     struct symd_error *err);
int emitter_end_function(struct emitter *emitter, struct symd_error *err);

/* Emits the rows that no function has claimed, such as those of assembly. Returns whether a
 * function's symbol starts among them. */
bool emitter_end_unit(struct emitter *emitter);

/* Emits pieces that say nothing of `ranges` but the unit's problem. */
void emitter_add_problem(struct emitter *emitter, const span_array *ranges);

/* Drives the above through the entries of a unit whose lines the emitter has read. `end` is where
 * its entries end. */
int walk_unit(struct emitter *emitter, struct unit *unit, size_t unit_index, const uint8_t *end,
	      struct symd_error *err);
