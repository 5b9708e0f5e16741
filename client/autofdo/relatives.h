/* The other symbols of a sampled function: its cold part, and its aliases. */
#pragma once

#include "autofdo/formats/profile.h"
#include "autofdo/input.h"
#include "base/hash.h"

/* Adds NAME.cold and NAME.eh to the input's functions wherever they have NAME. */
int add_cold_parts(struct input *input, struct symd_error *err);

/* Copies the profile of each of the input's functions to its other names, since a compiler looks
 * for it under the name of the definition at hand. `owners` has the number of the node for each
 * symbol's start plus 1. */
int share_with_aliases(struct profile *profile, const struct input *input,
		       const struct int_map *owners, struct symd_error *err);
