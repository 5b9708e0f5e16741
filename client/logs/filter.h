/* Copies a log from standard input, and expands the stack frames in it. */
#pragma once

#include "logs/options.h"

/* Writes each line as it arrives. After a failed lookup, the rest of the log is still copied. */
int filter_log(const struct filter_options *options, struct symd_error *err);
