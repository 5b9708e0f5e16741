/* Drafts the lines of all of a module's units, on all threads. */
#pragma once

#include "convert/dwarf/module.h"

/* Each thread fills one of the drafts. A unit that cannot be read costs only itself, and leaves a
 * problem in its outcome; so this fails only when memory runs out. */
int dwarf_draft(struct dwarf_module *module, struct line_draft *drafts, unsigned draft_count,
		struct symd_error *err);
