/* Names a physical function, from its declaration and the symbols that start with it. */
#pragma once

#include "convert/dwarf/origin.h"
#include "convert/symbol_list.h"

/* Where pieces overlap, as the copies of an inline function from several units do, the better
 * attested wins, and then the one from the first unit: that is the copy that linkers keep. bfd lays
 * the others over it, even if their functions and thunks come in another order. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_DWARF,
	EVIDENCE_SYMBOL,           /* a symbol of the function's name starts with it */
	EVIDENCE_PREFERRED_SYMBOL, /* and is the one that lookups give */
	EVIDENCE_COUNT,
};

/* NULL if it has none. */
static inline const char *declaration_name(const struct declaration *declaration)
{
	return declaration->linkage_name ? declaration->linkage_name : declaration->name;
}

/* The linkage name; failing that a mangled symbol, as gcc's static C++ functions need; failing that
 * the plain name, which may be empty. */
struct bytes name_function(const struct declaration *declaration, const struct symbol_list *symbols,
			   uint64_t entry_addr, enum evidence *ret_evidence);
