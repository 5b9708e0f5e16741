/* The samples of one binary in a perf.data file. */
#pragma once

#include "autofdo/input.h"

/* Fills the input's samples; its binary must be open. Fails, and says why, if no process of the
 * recording mapped that very binary. */
int recording_read(struct input *input, int fd, struct symd_error *err);
