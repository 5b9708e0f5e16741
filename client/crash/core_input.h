/* A core file or minidump as it arrives: perhaps through a pipe, as Linux hands one to a
 * core_pattern handler, and perhaps compressed with zstd or gzip. */
#pragma once

#include "base/error.h"

/* Returns a new descriptor of a regular file that holds the plain core: the input's own file if it
 * is one, and else a nameless, sparse copy in $TMPDIR or /var/tmp. Of input that ends early, or
 * whose compressed data is damaged, the copy holds what comes before. Input is not read on
 * past the end that the core's headers give. */
int core_input_open(int fd, struct symd_error *err);
