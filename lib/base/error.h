/* Errors: a function returns 0 or a negative errno, and puts the words in the caller's struct. */
#pragma once

#include <errno.h>

#include "base/compiler.h"
#include "base/symd_error.h"

/* Each of these fills `err`, which may be NULL, and gives the negative errno to return. */

#define fail(err, code, ...) error_negative(error_set(err, code, __VA_ARGS__))
/* Takes the code from errno, and appends its description. */
#define fail_errno(err, ...) error_negative(error_set_errno(err, __VA_ARGS__))
/* For a failed allocation while `doing` something. */
#define fail_memory(err, doing) fail(err, ENOMEM, "out of memory %s", doing)
/* Passes on the failure `r` that `err` describes, with "CONTEXT: " put before its message. */
#define fail_within(err, r, ...) error_negative(error_prefix(err, r, __VA_ARGS__))

PRINTF(3) int error_set(struct symd_error *err, int code, const char *format, ...);
PRINTF(2) int error_set_errno(struct symd_error *err, const char *format, ...);
PRINTF(3) int error_prefix(struct symd_error *err, int r, const char *format, ...);

/* Lets the compiler and the analyzer see that a failure is never taken for success. */
static inline int error_negative(int r)
{
	if (r >= 0)
		UNREACHABLE();
	return r;
}
