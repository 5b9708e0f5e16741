/* Where a binary has the functions that a profile names. */
#pragma once

#include "autofdo/input.h"
#include "base/hash.h"
#include "base/intern.h"

struct source {
	const char *file;
	uint32_t start_line;
	uint32_t distance; /* from there to the nearest line of its code, which gave the file */
};

struct source_finder {
	struct symd_module *module;
	struct symd_result *row_result;

	/* The binary's functions, chained by the hash of their original names. */
	struct symd_result *symbol_result;
	const struct symd_symbol *symbols;
	struct int_map first_symbols; /* these two hold an index plus 1 */
	size_t *next_symbols;

	/* The function that was last entered, and those that are inlined into it. */
	const struct symd_symbol *symbol; /* NULL if the binary lacks it */
	struct source own;
	struct interner names;
	struct int_map positions; /* in `inlined` plus 1, by name */
	ARRAY(struct source) inlined;
};

/* `finder` starts as zero. Clear it even after a failure. */
int source_finder_open(struct source_finder *finder, struct symd_module *module,
		       struct symd_error *err);
void source_finder_clear(struct source_finder *finder);

/* Looks up a function, with its clones. This ends what was known of the one before. */
int source_finder_enter(struct source_finder *finder, const char *function, struct symd_error *err);

/* Its file is NULL if it is unknown. */
struct source source_finder_inlined(struct source_finder *finder, const char *function);
