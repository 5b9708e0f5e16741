/* The log: lines on standard error, which under systemd is the journal. For any thread.
 *
 * Any write there may block, so lines go into a pipe that never does, and a thread copies them. */
#pragma once

#include <pthread.h>
#include <syslog.h>

#include "base/error.h"

struct logger {
	int fd;                    /* the pipe, which helpers get as their standard error */
	struct log_writer *writer; /* NULL unless the log is open */
	int least_urgent;          /* a LOG_ priority */
	pthread_mutex_t mutex;     /* guards the window */
	uint64_t window_end_ms;
	uint64_t lines_in_window;
};

int logger_open(struct logger *logger, bool verbose, struct symd_error *err);
/* Waits for the last lines to be written, for a second at most. Accepts a logger that is zero. */
void logger_clear(struct logger *logger);

/* Queues one line, with control characters escaped, and never waits. Past 100 lines in 10 seconds,
 * or when the pipe is full, it counts them instead, and the log later says how many there were. */
PRINTF(3) void log_line(struct logger *logger, int priority, const char *format, ...);
