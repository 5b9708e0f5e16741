/* What every thread of the daemon may use. All else belongs to the event loop or to one task. */
#pragma once

#include <stdatomic.h>

#include "daemon/common/config.h"
#include "daemon/common/log.h"
#include "daemon/common/setbacks.h"

/* Things that happen. `status` reports each as a counter. */
enum tally {
	TALLY_CONNECTIONS,
	TALLY_CONNECTIONS_DROPPED,
	TALLY_REQUESTS,
	TALLY_REQUESTS_REFUSED,
	TALLY_ADDRESSES,
	TALLY_MODULE_HITS,
	TALLY_MODULE_MISSES,
	TALLY_MODULES_CLOSED,
	TALLY_JOBS,
	TALLY_JOBS_FAILED,
	TALLY_PARTS_OPENED,
	TALLY_PARTS_BUILT,
	TALLY_PARTS_DAMAGED,
	TALLY_PARTS_UNSAVED,
	TALLY_CACHE_EVICTIONS,
	TALLY_DOWNLOADS,
	TALLY_DOWNLOAD_MISSES,
	TALLY_DOWNLOAD_FAILURES,
	TALLY_BUCKET_HITS,
	TALLY_BUCKET_MISSES,
	TALLY_BUCKET_REFUSALS,
	TALLY_BUCKET_UPLOADS,
	TALLY_BUCKET_FAILURES,
	TALLY_MODULES_PUBLISHED,
	TALLY_COUNT,
};

struct commons {
	const struct config *config;
	const char *helper_dir;
	struct logger logger;
	struct setbacks setbacks;
	int cancel_fd; /* becomes readable, for good, when all jobs are to end */
	_Atomic uint64_t tallies[TALLY_COUNT];
	_Atomic uint64_t cache_bytes;  /* as the last sweep found it, and what was added since */
	_Atomic uint64_t cache_budget; /* that the last sweep held it to */
};

static inline void tally_add(struct commons *commons, enum tally tally, uint64_t amount)
{
	atomic_fetch_add_explicit(&commons->tallies[tally], amount, memory_order_relaxed);
}
