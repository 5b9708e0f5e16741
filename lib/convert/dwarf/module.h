/* The DWARF of a whole module, and the files that it is spread over. */
#pragma once

#include "convert/dwarf/emitter.h"
#include "convert/dwarf/reader/claims.h"
#include "convert/dwarf/reader/split.h"

/* What came of one unit. */
struct unit_outcome {
	char *problem;                    /* what could not be read of it, or NULL */
	bool is_damaged;                  /* the problem is not just a missing file */
	uint64_t substance[SOURCE_COUNT]; /* of its entries, and of its split half */
	struct buffer wanted;             /* its split half, encoded, if that is missing */
	bool is_split;                    /* and was found */
	bool is_done;
};

/* Threads only read it, apart from their own units' outcomes. Zero is closed. */
struct dwarf_module {
	struct module_files *files;
	struct code_map code;
	struct debug_data data;
	struct symd_error problem; /* if its code is not 0: what all of its answers may lack */

	struct wanted dwz_wanted;
	bool lacks_dwz;
	struct image *dwz_image;
	struct debug_data dwz_data;
	struct package package;

	unit_list units;
	bool has_independent_units;
	struct claims claims;                /* see crew_read_claims() */
	ARRAY(struct unit_outcome) outcomes; /* one for each unit */
};

/* Fails only when memory runs out. DWARF that cannot be read leaves a problem and no units.
 * If `data.stream` is then set, no units are listed yet, and the next two list them. */
int dwarf_module_open(struct dwarf_module *module, struct module_files *files,
		      struct symd_error *err);
/* Lists one more unit, as unit_list_await() does. The last one listed may yet prove damaged. */
bool dwarf_module_await_unit(struct dwarf_module *module);
/* Lists the rest. If the stream was damaged, it leaves a problem and takes back every unit. */
int dwarf_module_finish(struct dwarf_module *module, struct symd_error *err);
void dwarf_module_clear(struct dwarf_module *module);

/* Says in the part what went into it, what could not be read, and which files are missing. */
void dwarf_module_report(const struct dwarf_module *module, struct part_writer *writer);

/* Whether the host now has any of the dwz, dwo and dwp files that `part` lacks. */
bool dwarf_side_file_has_come(struct module_files *files, const struct part *part);

/* Converts all of a module's units; each thread fills one of the builders. A unit that cannot be
 * read costs only itself, and leaves a note; so this fails only when memory runs out. On the way
 * it answers the host's questions. */
int dwarf_lines_add(const struct convert_job *job, struct line_builder *builders,
		    unsigned builder_count, struct symd_error *err);
