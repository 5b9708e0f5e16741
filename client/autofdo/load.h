/* Reads samples, checks that they are the binary's, and keeps those that lie in its functions. */
#pragma once

#include "autofdo/input.h"

/* Fills the input's code and samples. Fails if too few of the samples lie in the
 * binary's functions, or if their branches are those of other code. */
int input_load(struct input *input, struct symd_error *err);
