/* Copies a log from standard input, and expands the stack frames in it. */
#pragma once

#include <symd.h>

#include "render/console.h"

struct filter_options {
	struct console *console;
	uint32_t symbolize_flags;
	const char *sysroot; /* or NULL */
	/* Called at the first frame, so that a log without any needs no daemon. */
	int (*connect)(void *context, struct symd **ret_symd, struct symd_locator **ret_locator,
		       struct symd_error *err);
	void *context;
};

/* Writes each line as it arrives. After a failed lookup, the rest of the log is still copied. */
int filter_log(const struct filter_options *options, struct symd_error *err);
