/* Threads for what the event loop must not do itself. Call these functions on the loop.
 * libevent has no thread pool, libuv has one for the whole process, and GLib's cannot limit one
 * owner's share. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"

struct event_base;

/* Each kind of work has its own threads, so that short work never waits behind long work. */
enum pool_id {
	POOL_WORKERS, /* large batches */
	POOL_FILES,   /* whatever touches a client's descriptor */
	POOL_DISK,    /* reading the cache, with no indexer */
	POOL_QUICK,   /* the indexer on small inputs, for a few seconds */
	POOL_SLOW,    /* the indexer on the rest */
	POOL_BUCKET,  /* these two wait for servers, which fail independently */
	POOL_DOWNLOAD,
	POOL_COUNT,
	POOL_NONE = POOL_COUNT, /* work that is quick enough for the loop */
};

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
