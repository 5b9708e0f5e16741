/* A demangler can be made to print gigabytes, to recurse deeply or to spin. So it runs on a large
 * stack, under a timer and a cap on memory, and a name that trips one of them costs only itself. */
#pragma once

#include "base/compiler.h"
#include "base/error.h"

#define GUARD_MAX_THREADS 4

/* Calls `work` on up to `thread_count` new threads, and returns when all calls have. Fewer may
 * start, so they must take their tasks from a common queue. Meanwhile it takes over SIGPIPE. */
int guard_run(unsigned thread_count, void (*work)(void *context), void *context,
	      struct symd_error *err);

/* The rest is for those threads. */

/* Returns what `call` does, or false if it was stopped. That can happen at any instruction, so it
 * must take no lock, and no memory but from guard_malloc(). */
bool guard_call(bool (*call)(void *context), void *context);
/* Stops the call. */
_Noreturn void guard_abort(void);

/* Memory that lasts until the next call. Where there is none left, they stop the call.
 * cmake/demanglers.cmake makes the libraries use these, and guard_abort(), in place of libc's. */
void *guard_malloc(size_t size);
void *guard_realloc(void *old, size_t size);
void guard_free(void *memory);
