/* Where a command's output, warnings and progress go. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct console {
	char name[32];     /* starts each warning, such as "symctl lookup" */
	struct buffer out; /* what is appended here is written by console_flush() */
	int fd;
	const char *out_name; /* what to call `fd` in messages */
	char *draft_target;   /* the path that `fd` is to get, if it has none yet */
	bool progress_shown;
};

void console_clear(struct console *console);

/* Sends the output to `path`, unless that is NULL or "-". A regular file is replaced only by
 * console_commit(). A failure drops the output that has not been written. */
int console_redirect(struct console *console, const char *path, struct symd_error *err);

int console_flush(struct console *console, struct symd_error *err);

/* Flushes once enough has gathered. */
static inline int console_drain(struct console *console, struct symd_error *err)
{
	return console->out.size < 64 * KIB ? 0 : console_flush(console, err);
}

/* Flushes, and puts a redirected output in its place. Signals wait until that is done. */
int console_commit(struct console *console, struct symd_error *err);

/* A line on standard error, with control characters escaped. */
PRINTF(2) void console_warn(struct console *console, const char *format, ...);

/* If standard error is a terminal, shows one line there until the next, or any other output. */
PRINTF(2) void console_progress(struct console *console, const char *format, ...);
void console_progress_end(struct console *console);
