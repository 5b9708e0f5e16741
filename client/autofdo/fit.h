/* Whether samples are those of a binary, and which of them lie in its functions. */
#pragma once

#include "autofdo/input.h"

/* Fills the input's `ran` and `functions` from its samples. Fails if less than `min_share` of them
 * lie inside, or if their branches are those of other code. */
int fit_samples(struct input *input, double min_share, struct symd_error *err);
