#include "base/error.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

VPRINTF(4)
static int describe(struct symd_error *err, int code, const char *cause, const char *format,
		    va_list args)
{
	assert(code > 0);
	if (!err)
		return -code;

	/* The arguments may point into the old message. */
	struct symd_error new = {.code = code};
	size_t length = (size_t)vsnprintf(new.message, sizeof(new.message), format, args);
	if (cause) {
		/* A very long path must not push the cause out of the message. */
		size_t room = sizeof(new.message) - 3;
		size_t cause_length = strnlen(cause, room * 3 / 4);
		length = MIN(length, room - cause_length);
		snprintf(new.message + length, sizeof(new.message) - length, ": %.*s",
			 (int)(room - length), cause);
	}
	*err = new;
	return -code;
}

int error_set(struct symd_error *err, int code, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	int r = describe(err, code, NULL, format, args);
	va_end(args);
	return r;
}

int error_set_errno(struct symd_error *err, const char *format, ...)
{
	int code = errno > 0 ? errno : EIO;
	char words[128];
	va_list args;
	va_start(args, format);
	int r = describe(err, code, strerror_r(code, words, sizeof(words)), format, args);
	va_end(args);
	return r;
}

int error_prefix(struct symd_error *err, int r, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	r = describe(err, -r, err ? err->message : NULL, format, args);
	va_end(args);
	return r;
}
