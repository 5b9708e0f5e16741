/* Confines a process to computing on the descriptors that it is given. */
#pragma once

#include "base/error.h"

struct sandbox_limits {
	uint64_t memory_bytes; /* also of any file that it writes */
	uint64_t cpu_seconds;
	int niceness; /* added to the present one */
};

/* Closes every descriptor above standard error, and applies the limits and the system call filter
 * for good. From then on the process can start threads, but cannot open a file, make a socket,
 * start or signal a process, or map new code; and it dies with the thread that started it. Call it
 * before there is a second thread, and leave by _exit(). After a failure, do no work. */
int sandbox_enter(const struct sandbox_limits *limits, struct symd_error *err);
