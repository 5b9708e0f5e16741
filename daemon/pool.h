/* Threads for what the event loop must not do itself. Call these on the loop. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/error.h"

struct task {
	void (*run)(struct task *task);  /* on a thread of the pool */
	void (*done)(struct task *task); /* then on the loop; it may free or resubmit the task */
	uint64_t owner;                  /* whom it is for */
	TAILQ_ENTRY(task) link;
};

struct pool;

/* No owner has more than `share` of the `thread_limit` threads, so that the rest stay free for
 * others; a free thread serves the owner who has fewest. Threads start as they are needed. */
int pool_new(struct event_base *base, const char *name, size_t share, size_t thread_limit,
	     struct pool **ret, struct symd_error *err);
/* It must be idle. Accepts NULL. */
void pool_free(struct pool *pool);
DEFINE_OWNED(pool, pool_free);

void pool_submit(struct pool *pool, struct task *task);
/* Whether `done` has run for every task. Accepts NULL. */
bool pool_is_idle(const struct pool *pool);
