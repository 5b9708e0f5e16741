/* The file in which dwz put the entries and strings that several debug files share. */
#pragma once

#include "convert/sources.h"

/* Whether `image` refers to such a file, by .gnu_debugaltlink or by DWARF 5's .debug_sup. */
bool dwz_wanted_by(const struct image *image, struct wanted *ret);

/* The wanted file, which the caller closes; or NULL. */
struct image *dwz_seek(struct sources *sources, const struct wanted *wanted);
