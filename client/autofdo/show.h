/* A profile as text for people, hottest first. */
#pragma once

#include <symd.h>

#include "autofdo/formats/profile.h"
#include "render/console.h"

/* Sorts the profile, and prints `limit` functions at most. `module` gives addresses, files and
 * lines, and may be NULL. */
int profile_show(struct profile *profile, struct symd_module *module, uint64_t limit,
		 struct console *console, struct symd_error *err);
