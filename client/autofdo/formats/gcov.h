/* The file that `gcc -fauto-profile` reads. It holds no totals. */
#pragma once

#include "autofdo/formats/profile.h"
#include "base/line_reader.h"

enum gcov_version {
	GCOV_VERSION_2 = 2, /* gcc 12 to 15 */
	GCOV_VERSION_3,     /* gcc 16, which adds a summary, source files and time stamps */
};

/* Whether a file that starts with these bytes is one. */
bool gcov_recognize(struct bytes start);

/* Adds a whole file to `profile`. A total is taken to be the sum of the lines within. */
int gcov_read(struct profile *profile, struct line_reader *file, struct symd_error *err);

/* A failure appends nothing. */
int gcov_write(const struct profile *profile, enum gcov_version version, struct buffer *out,
	       struct symd_error *err);
