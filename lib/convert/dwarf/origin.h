/* What a function is called and where it is declared. An instance of it seldom says: it refers to
 * its abstract origin, and that to a declaration, perhaps in another unit or in dwz's file. */
#pragma once

#include "base/hash.h"
#include "convert/dwarf/unit.h"

struct declaration {
	const char *name;
	const char *linkage_name;
	uint32_t path; /* in the draft */
	uint32_t line;
};

/* For one thread. Apart from the first three members, zero is empty. */
struct origins {
	struct unit_files files;
	Dwarf *shared_entries; /* those of dwz's file, or NULL */
	struct line_draft *draft;
	ARRAY(struct unit *) units; /* those that others have referred to */
	struct int_map by_handle;   /* from a Dwarf_CU to an index in `units` plus 1 */
};

void origins_clear(struct origins *origins);

/* The entry that `attribute` refers to. Its `addr` is NULL if it lies in a file that is missing. */
int origins_follow(const struct origins *origins, const struct unit *unit, struct entry *entry,
		   enum attribute attribute, Dwarf_Die *ret, struct symd_error *err);

/* Gathers the declaration from `die` and what it refers to. `home` is the unit being walked. */
int origins_describe(struct origins *origins, struct unit *home, Dwarf_Die die,
		     struct declaration *ret, struct symd_error *err);
