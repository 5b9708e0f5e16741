/* The threads that convert a module's units, each into a builder of its own. */
#pragma once

#include "convert/dwarf/module.h"

/* One thread's state, which it keeps from one unit to the next. */
struct dwarf_worker {
	struct dwarf_module *module;
	struct line_builder *builder;
	uint32_t module_problem; /* a string of the builder */
	struct entry_reader entries;
	struct entry_reader dwz_entries;
	struct declaration_reader declarations;
	struct emitter emitter;

	size_t unit_index;
	struct unit unit;
};

/* Zero is empty. */
struct crew {
	struct dwarf_module *module;
	struct line_builder *builders;
	struct dwarf_worker *workers;
	unsigned count;
};

/* False when memory ran out. */
bool crew_init(struct crew *crew, struct dwarf_module *module, struct line_builder *builders,
	       unsigned count);
void crew_clear(struct crew *crew);
/* Those of the first `unit_count` units. A unit's must be read before it is converted. */
void crew_read_claims(struct crew *crew, size_t unit_count);
/* Gives the module's problem, if it has one, to all code that no unit describes. */
void crew_add_problem(struct crew *crew);
/* Whether memory has run out for any builder. */
bool crew_failed(const struct crew *crew);

/* Does nothing if the unit is done. Only one thread may be given any one unit. */
void worker_convert(struct dwarf_worker *worker, size_t unit_index);

/* Appends spans, with the unit's index as their value, outside which and the unit's claims
 * worker_convert() would emit nothing. It reads the unit's lines, but not its entries. */
void worker_survey(struct dwarf_worker *worker, size_t unit_index, span_array *out);
