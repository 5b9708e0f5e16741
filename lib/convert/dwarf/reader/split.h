/* Split DWARF: a skeleton unit keeps its lines and addresses, and has the rest of its entries in a
 * .dwo file or in a package of them. */
#pragma once

#include "convert/dwarf/reader/unit.h"
#include "convert/files/files.h"

typedef ARRAY(uint64_t) dwo_id_array;

/* Appends the id of each unit of a .dwo file or a package. */
int split_file_list_ids(const struct image *image, dwo_id_array *ids, struct symd_error *err);

/* Zero is no package. */
struct package {
	struct image *image;
	struct debug_data data;
};

/* Takes the host's first package that holds any of these units, if there is one. */
void package_seek(struct module_files *files, const dwo_id_array *ids, struct package *package);
void package_clear(struct package *package);
struct wanted package_wanted(const struct module_files *files);

/* Zero is closed. */
struct split_unit {
	struct image *image; /* NULL for a unit of the package */
	struct debug_data data;
	struct entry_reader reader;
	struct unit unit;
	const uint8_t *end; /* of its entries */
};

static inline bool unit_is_skeleton(const struct unit *unit)
{
	return entry_has(&unit->root, AT_DWO_NAME);
}

/* What to ask for. It points into the skeleton and its file. */
struct wanted split_unit_wanted(const struct unit *skeleton);
/* Looks in the package, and then asks the host. Fails with ENOENT if neither has the unit. */
int split_unit_open(struct split_unit *split, struct module_files *files,
		    const struct package *package, const struct wanted *wanted,
		    struct symd_error *err);
void split_unit_clear(struct split_unit *split);
