/* How far two profiles agree. */
#pragma once

#include "autofdo/formats/profile.h"

struct diff_options {
	double cutoff; /* a function is listed if it reaches this share of the hottest */
	bool json;
};

/* Appends the overlap, and each hot function's shares. Both profiles must have counts. */
int profile_diff(const struct profile *first, const struct profile *second,
		 const struct diff_options *options, struct buffer *out, struct symd_error *err);
