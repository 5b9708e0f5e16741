/* What every thread of the daemon may use. All else belongs to the event loop or to one task. */
#pragma once

#include <stdatomic.h>

#include "daemon/common/backoff.h"
#include "daemon/common/config.h"
#include "daemon/common/log.h"

/* How often things have happened. `status` and /metrics report these. */
enum counter {
	COUNTER_CONNECTIONS,
	COUNTER_CONNECTIONS_DROPPED,
	COUNTER_REQUESTS,
	COUNTER_REQUESTS_REFUSED,
	COUNTER_ADDRESSES,
	COUNTER_MODULE_HITS,
	COUNTER_MODULE_MISSES,
	COUNTER_MODULES_CLOSED,
	COUNTER_JOBS,
	COUNTER_JOBS_FAILED,
	COUNTER_PARTS_OPENED,
	COUNTER_PARTS_BUILT,
	COUNTER_PARTS_DAMAGED,
	COUNTER_PARTS_UNSAVED,
	COUNTER_CACHE_EVICTIONS,
	COUNTER_DOWNLOADS,
	COUNTER_DOWNLOAD_MISSES,
	COUNTER_DOWNLOAD_FAILURES,
	COUNTER_BUCKET_HITS,
	COUNTER_BUCKET_MISSES,
	COUNTER_BUCKET_REFUSALS,
	COUNTER_BUCKET_UPLOADS,
	COUNTER_BUCKET_FAILURES,
	COUNTER_MODULES_PUBLISHED,
	COUNTER_COUNT,
};

struct globals {
	const struct config *config;
	const char *helper_dir;
	struct logger logger;
	struct backoffs backoffs;
	int cancel_fd; /* becomes readable, for good, when all jobs are to end */
	_Atomic uint64_t counters[COUNTER_COUNT];
	_Atomic uint64_t cache_bytes;  /* as the last sweep found it, and what was added since */
	_Atomic uint64_t cache_budget; /* that the last sweep held it to */
};

static inline void counter_add(struct globals *globals, enum counter counter, uint64_t amount)
{
	atomic_fetch_add_explicit(&globals->counters[counter], amount, memory_order_relaxed);
}
