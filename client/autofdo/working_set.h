/* How many bytes of the hottest code it takes to reach each share of the counts. */
#pragma once

#include "autofdo/input.h"

/* Appends a line for each of 128 equal steps. */
int working_set_write(const struct input *input, bool json, struct buffer *out,
		      struct symd_error *err);
