/* The work of the `symctl autofdo` commands. */
#pragma once

#include "autofdo/formats/profile.h"
#include "autofdo/input.h"

struct build_options {
	bool sums;       /* a line gets the sum of its samples, rather than its highest count */
	bool no_aliases; /* a function's profile goes under one of its names only */
};

/* Fills an empty profile with counts by source line. Fails if no sampled code has lines. */
int build_profile(struct profile *profile, struct input *input, const struct build_options *options,
		  struct symd_error *err);

/* Fills an empty profile from a file of either format. `name` is for messages. */
int profile_read(struct profile *profile, int fd, const char *name, struct symd_error *err);

/* Sorts the profile, and prints `limit` functions at most. `module` gives addresses, files and
 * lines, and may be NULL. */
int profile_show(struct profile *profile, struct symd_module *module, uint64_t limit,
		 struct console *console, struct symd_error *err);

/* Appends the overlap, and each hot function's shares: one is hot if it reaches `cutoff`
 * times the hottest. Both profiles must have counts. */
int profile_diff(const struct profile *first, const struct profile *second, double cutoff,
		 bool json, struct buffer *out, struct symd_error *err);

/* Appends, for 128 equal steps of the counts, how many bytes of the hottest code reach each. */
int working_set_write(const struct input *input, bool json, struct buffer *out,
		      struct symd_error *err);
