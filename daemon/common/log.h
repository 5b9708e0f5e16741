/* The log: lines on standard error, which under systemd is the journal. For any thread. */
#pragma once

#include <pthread.h>
#include <syslog.h>

#include "base/compiler.h"

struct logger {
	pthread_mutex_t mutex;
	int least_urgent; /* a LOG_ priority */
	bool to_journal;
	uint64_t window_end_ms;
	uint64_t lines_in_window;
};

void logger_init(struct logger *logger, bool verbose);

/* Writes one line, with control characters escaped. Past 100 lines in 10 seconds it counts them
 * instead, and the next line to be written says how many there were. */
PRINTF(3) void log_line(struct logger *logger, int priority, const char *format, ...);
