/* Runs one function on several threads. */
#pragma once

#include <stdatomic.h>

#include "base/compiler.h"

#define MAX_THREADS 64

/* Calls `work` with each thread's number, the caller being 0, and returns when all calls have.
 * Fewer threads may start, so the calls must take their tasks from a common queue. */
void run_in_parallel(unsigned thread_count, void (*work)(void *context, unsigned thread),
		     void *context);

/* Hands out the numbers from 0 to `count` - 1, each once. */
struct task_queue {
	atomic_size_t next;
	size_t count;
};

static inline bool task_queue_take(struct task_queue *queue, size_t *ret)
{
	*ret = atomic_fetch_add_explicit(&queue->next, 1, memory_order_relaxed);
	return *ret < queue->count;
}
