/* What a function is called and where it is declared. An instance of it seldom says: it refers to
 * its abstract origin, and that to a declaration, perhaps in another unit or in dwz's file. */
#pragma once

#include "base/hash.h"
#include "convert/builders/symbol_list.h"
#include "convert/dwarf/reader/unit.h"

struct declaration {
	const char *name;
	const char *linkage_name;
	uint32_t path; /* in the builder */
	uint32_t line;
	enum language language;
	/* The last entry that was read. Without a linkage name, that is the end of the chain. */
	Dwarf_Die entry;
	struct unit *unit;
};

/* For one thread. The caller sets `files`, `shared_entries` and `builder`. */
struct declaration_reader {
	struct unit_files files;
	Dwarf *shared_entries; /* those of dwz's file, or NULL */
	struct line_builder *builder;
	ARRAY(struct unit *) units; /* those that others have referred to */
	struct int_map by_handle;   /* from a Dwarf_CU to an index in `units` plus 1 */
};

void declaration_reader_clear(struct declaration_reader *reader);

/* The unit of `die`, since a file's number or an address's index means something only there. */
int declaration_find_unit(struct declaration_reader *reader, struct unit *home, Dwarf_Die *die,
			  struct unit **ret, struct symd_error *err);

/* The entry that `attribute` refers to. Its `addr` is NULL if it lies in a file that is missing. */
int declaration_follow(const struct declaration_reader *reader, const struct unit *unit,
		       struct entry_attributes *entry, enum attribute attribute, Dwarf_Die *ret,
		       struct symd_error *err);

/* Gathers the declaration from `die` and what it refers to. `home` is the unit being walked. */
int declaration_read(struct declaration_reader *reader, struct unit *home, Dwarf_Die die,
		     struct declaration *ret, struct symd_error *err);

/* Where pieces overlap, as the copies of an inline function from several units do, the better
 * attested wins, and then the one from the first unit: that is the copy that linkers keep. bfd lays
 * the others over it, even if their functions and thunks come in another order. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_DWARF,
	EVIDENCE_SYMBOL,           /* a symbol of the function's name starts with it */
	EVIDENCE_PREFERRED_SYMBOL, /* and is the one that lookups give */
};

/* NULL if it has none. */
static inline const char *declaration_name(const struct declaration *declaration)
{
	return declaration->linkage_name ? declaration->linkage_name : declaration->name;
}

/* Names a physical function: by its linkage name; failing that by a mangled symbol, as gcc's static
 * C++ functions need; failing that by the plain name, which may be empty. */
struct bytes name_function(const struct declaration *declaration, const struct symbol_list *symbols,
			   uint64_t entry_addr, enum evidence *ret_evidence);
