/* How far two profiles agree. */
#pragma once

#include "autofdo/formats/profile.h"

/* Appends the overlap, and each hot function's shares: one is hot if it reaches `cutoff`
 * times the hottest. Both profiles must have counts. */
int profile_diff(const struct profile *first, const struct profile *second, double cutoff,
		 bool json, struct buffer *out, struct symd_error *err);
