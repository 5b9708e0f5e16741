/* Profiles as files, in either format. */
#pragma once

#include "autofdo/formats/profile.h"

enum profile_format {
	FORMAT_LLVM,
	FORMAT_GCOV,
};

/* Adds the file to `profile`. Its contents tell its format; `name` is for messages. */
int profile_read(struct profile *profile, int fd, const char *name, struct symd_error *err);

/* Appends the profile. A failure appends nothing. */
int profile_write(struct profile *profile, enum profile_format format, struct buffer *out,
		  struct symd_error *err);
