/* Lines from DWARF: converts all of a module's units, on all threads. */
#pragma once

#include "convert/builders/line_builder.h"
#include "convert/files/files.h"

/* Each thread fills one of the builders. A unit that cannot be read costs only itself, and leaves a
 * note; so this fails only when memory runs out. */
int dwarf_lines_add(const struct convert_job *job, struct line_builder *builders,
		    unsigned builder_count, struct symd_error *err);
