/* A profile as text for people, hottest first. */
#pragma once

#include <symd.h>

#include "autofdo/formats/profile.h"
#include "render/console.h"

struct show_options {
	struct console *console;
	struct symd_module *module; /* gives addresses, files and lines; or NULL */
	uint64_t limit;             /* on the number of functions */
};

/* Sorts the profile, and prints it. */
int profile_show(struct profile *profile, const struct show_options *options,
		 struct symd_error *err);
