/* How to filter a log, and what to do it with. */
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
