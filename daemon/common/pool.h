/* Threads that work for the event loop, shared fairly among owners. Call these on the loop.
 * GThreadPool is as quick, but a task waits 95 ms, not 40 µs, behind another owner's of 100 ms. */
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

/* No owner has more than `share` threads, so that the spare ones stay free for others. A free
 * thread serves the owner who has fewest. Threads start as they are needed. */
struct pool_plan {
	const char *name;
	size_t share;
	size_t spare;
	bool is_bulk; /* it yields the CPU to lookups */
};

struct pool;

/* Free the pool after a failure too. */
int pool_new(struct event_base *base, const struct pool_plan *plan, struct pool **ret,
	     struct symd_error *err);

/* It must be idle. */
void pool_free(struct pool *pool);

void pool_submit(struct pool *pool, struct task *task);

/* Whether `done` has run for every task. */
bool pool_is_idle(const struct pool *pool);
