/* From counts by address to counts by source line. */
#pragma once

#include "autofdo/formats/profile.h"
#include "autofdo/input.h"

struct build_options {
	bool sums;       /* a line gets the sum of its samples, rather than its highest count */
	bool no_aliases; /* a function's profile goes under one of its names only */
};

/* Fills an empty profile. Fails if none of the sampled code has lines. */
int build_profile(struct profile *profile, struct input *input, const struct build_options *options,
		  struct symd_error *err);
