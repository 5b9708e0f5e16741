/* Copies a log from standard input, and expands the stack frames in it. */
#pragma once

#include <symd.h>

#include "render/console.h"

struct filter_options {
	struct console *console;
	uint32_t symbolize_flags;
	const struct symd_options *search; /* for its sysroot, and once connected its two lists */
	/* What runtime addresses are of: a copy of /proc/PID/maps, or a process; or neither. */
	const char *maps;
	uint32_t pid;
	/* What a kernel's frames are of. Either may be NULL. */
	const char *vmlinux;
	const char *release;
	/* Called at the first frame, so that a log without any needs no daemon. */
	int (*connect)(void *context, struct symd **ret_symd, struct symd_locator **ret_locator,
		       struct symd_error *err);
	void *context;
};

/* Writes each line as it arrives. After a failed lookup, the rest of the log is still copied.
 * At the end, it warns of the frames that it has left as they were. */
int filter_log(const struct filter_options *options, struct symd_error *err);
