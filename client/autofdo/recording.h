/* The samples of one binary in a perf.data file. */
#pragma once

#include "autofdo/input.h"

/* Fills the input's samples. Fails, and says why, if no process of the
 * recording mapped that very binary. */
int recording_read(struct input *input, struct symd_error *err);
