#include "convert/dwarf/origin.h"

#include <dwarf.h>

/* LTO and dwz make chains of four or five; a longer one is a loop. */
#define MAX_REFERENCES 16

void origins_clear(struct origins *origins)
{
	ARRAY_FOREACH(unit, &origins->units) {
		unit_clear(*unit);
		free(*unit);
	}
	free(origins->units.items);
	int_map_clear(&origins->by_handle);
}

/* A file's number means something only in the unit of the attribute that holds it. */
static int find_unit(struct origins *origins, struct unit *home, Dwarf_Die *die, struct unit **ret,
		     struct symd_error *err)
{
	*ret = home;
	if (die->cu == home->die.cu || home->skeleton)
		return 0;

	uint64_t *index = int_map_at(&origins->by_handle, (uintptr_t)die->cu);
	if (index && *index) {
		*ret = origins->units.items[*index - 1];
		return 0;
	}

	AUTO_FREE struct unit *unit = malloc(sizeof(*unit));
	if (!index || !unit || !array_reserve(&origins->units, 1))
		return fail_memory(err, "following a reference");

	struct unit_files files = origins->files;
	Dwarf_Die root;
	if (dwarf_cu_getdwarf(die->cu) == origins->shared_entries)
		files.own = files.shared;
	int r = unit_open(unit, files, dwarf_diecu(die, &root, NULL, NULL), err);
	if (r < 0)
		return r;

	*ret = origins->units.items[origins->units.count++] = MOVE(unit);
	*index = origins->units.count;
	return 0;
}

/* libdw would seek dwz's file by itself, and looks for DW_FORM_ref_sup in the wrong one. */
int origins_follow(const struct origins *origins, const struct unit *unit, struct entry *entry,
		   enum attribute attribute, Dwarf_Die *ret, struct symd_error *err)
{
	unsigned form = entry->attributes[attribute].form;
	if (form != DW_FORM_GNU_ref_alt && form != DW_FORM_ref_sup4 && form != DW_FORM_ref_sup8)
		return dwarf_formref_die(&entry->attributes[attribute], ret)
			       ? 0
			       : fail_libdw(err, "a reference");

	*ret = (Dwarf_Die){0};
	if (origins->shared_entries &&
	    !dwarf_offdie(origins->shared_entries, unit_number(unit, entry, attribute), ret))
		return fail_libdw(err, "a reference into the dwz file");
	return 0;
}

/* The nearest entry that has a fact is right: a definition repeats only what differs. */
static void gather(struct origins *origins, struct unit *unit, const struct entry *entry,
		   struct declaration *declaration)
{
	if (!declaration->name)
		declaration->name = unit_text(unit, entry, AT_NAME);
	if (!declaration->linkage_name)
		declaration->linkage_name = unit_text(unit, entry, AT_LINKAGE_NAME);
	if (!declaration->line)
		declaration->line = (uint32_t)unit_number(unit, entry, AT_DECL_LINE);
	if (!declaration->path && entry_has(entry, AT_DECL_FILE))
		declaration->path =
			unit_path(unit, unit_number(unit, entry, AT_DECL_FILE), origins->draft);
}

int origins_describe(struct origins *origins, struct unit *home, Dwarf_Die die,
		     struct declaration *ret, struct symd_error *err)
{
	*ret = (struct declaration){0};
	for (unsigned i = 0; i < MAX_REFERENCES && die.addr; i++) {
		struct unit *unit;
		struct entry entry;
		int r = find_unit(origins, home, &die, &unit, err);
		if (r >= 0)
			r = entry_read(&die, &entry, err);
		if (r < 0)
			return r;

		gather(origins, unit, &entry, ret);
		enum attribute next = entry_has(&entry, AT_ORIGIN) ? AT_ORIGIN : AT_SPECIFICATION;
		if (!entry_has(&entry, next) || (ret->linkage_name && ret->path && ret->line))
			return 0;
		r = origins_follow(origins, unit, &entry, next, &die, err);
		if (r < 0)
			return r;
	}
	return die.addr ? fail(err, EBADMSG, "its entries refer to each other in a loop") : 0;
}
