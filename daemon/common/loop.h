/* The event loop, and the pools of threads that work for it. Call these functions on the loop. */
#pragma once

#include <event2/event.h>
#include <time.h>

#include "base/spin.h"
#include "daemon/common/config.h"
#include "daemon/common/pool.h"

/* Each kind of work has its own threads, so that short work never waits behind long work. */
enum pool_id {
	POOL_WORKERS, /* large batches */
	POOL_FILES,   /* whatever touches a client's descriptor */
	POOL_DISK,    /* reading the cache, with no indexer */
	POOL_QUICK,   /* the indexer on small inputs, for a few seconds */
	POOL_SLOW,    /* the indexer on the rest */
	POOL_BUCKET,  /* these two wait for servers, which fail independently */
	POOL_DOWNLOAD,
	POOL_UPLOAD, /* checking and storing a tenant's file, which lookups must not wait behind */
	POOL_PIECES, /* reading and writing the pieces of large HTTP bodies */
	POOL_COUNT,
	POOL_NONE = POOL_COUNT, /* work that is quick enough for the loop */
};

/* How a layer reports to the one above it. It runs on the loop. */
struct callback {
	void (*run)(void *context);
	void *context;
};

static inline void callback_run(struct callback callback)
{
	callback.run(callback.context);
}

struct loop {
	struct event_base *base;
	struct pool *pools[POOL_COUNT];
	uint64_t started_ms;
	bool replied;  /* set by whoever has answered a request on the loop */
	bool stopping; /* no new client is taken */
	bool over;
	struct spinner spinner;
};

/* Fills a zeroed loop. Clear it after a failure too. */
int loop_init(struct loop *loop, const struct config *config, struct symd_error *err);

/* The pools must be idle. */
void loop_clear(struct loop *loop);

/* Runs until `loop->over`. After a quick reply it polls for a moment before it sleeps, since a
 * client in lockstep sends its next request within microseconds. */
int loop_run(struct loop *loop, struct symd_error *err);

/* Gives the task to a pool. For POOL_NONE, both its halves run before this returns. */
void loop_submit(struct loop *loop, enum pool_id id, struct task *task);

/* Whether `done` has run for every task. */
bool loop_pools_are_idle(const struct loop *loop);

/* Frees the event, if there is one. */
static inline void event_clear(struct event **owner)
{
	if (*owner)
		event_free(MOVE(*owner));
}

static inline int timer_start(struct event *timer, uint64_t delay_ms)
{
	struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};
	return event_add(timer, &delay);
}

static inline uint64_t wall_clock_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
