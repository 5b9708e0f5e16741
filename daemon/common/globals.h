/* What every thread of the daemon may use. All else belongs to the event loop or to one task. */
#pragma once

#include <poll.h>
#include <stdatomic.h>

#include "daemon/common/backoff.h"
#include "daemon/common/config.h"
#include "daemon/common/log.h"

/* How often things have happened. `status` and /metrics report these. */
#define FOR_EACH_COUNTER(ROW)                                                                      \
	ROW(COUNTER_CONNECTIONS, "connections_total")                                              \
	ROW(COUNTER_CONNECTIONS_DROPPED, "connections_dropped_total")                              \
	ROW(COUNTER_REQUESTS, "requests_total")                                                    \
	ROW(COUNTER_REQUESTS_REFUSED, "requests_refused_total")                                    \
	ROW(COUNTER_ADDRESSES, "addresses_total")                                                  \
	ROW(COUNTER_EARLY_ANSWERS, "early_answers_total")                                          \
	ROW(COUNTER_MODULE_HITS, "module_hits_total")                                              \
	ROW(COUNTER_MODULE_MISSES, "module_misses_total")                                          \
	ROW(COUNTER_MODULES_CLOSED, "modules_closed_total")                                        \
	ROW(COUNTER_JOBS, "jobs_total")                                                            \
	ROW(COUNTER_JOBS_FAILED, "jobs_failed_total")                                              \
	ROW(COUNTER_PARTS_OPENED, "parts_opened_total")                                            \
	ROW(COUNTER_PARTS_BUILT, "parts_built_total")                                              \
	ROW(COUNTER_PARTS_DAMAGED, "parts_damaged_total")                                          \
	ROW(COUNTER_PARTS_UNSAVED, "parts_unsaved_total")                                          \
	ROW(COUNTER_CACHE_EVICTIONS, "cache_evictions_total")                                      \
	ROW(COUNTER_DOWNLOADS, "downloads_total")                                                  \
	ROW(COUNTER_DOWNLOAD_MISSES, "download_misses_total")                                      \
	ROW(COUNTER_DOWNLOAD_FAILURES, "download_failures_total")                                  \
	ROW(COUNTER_BUCKET_HITS, "bucket_hits_total")                                              \
	ROW(COUNTER_BUCKET_MISSES, "bucket_misses_total")                                          \
	ROW(COUNTER_BUCKET_REFUSALS, "bucket_refusals_total")                                      \
	ROW(COUNTER_BUCKET_UPLOADS, "bucket_uploads_total")                                        \
	ROW(COUNTER_BUCKET_FAILURES, "bucket_failures_total")                                      \
	ROW(COUNTER_MODULES_PUBLISHED, "modules_published_total")                                  \
	ROW(COUNTER_UPLOADS, "files_uploaded_total")                                               \
	ROW(COUNTER_UPLOADED_BYTES, "bytes_uploaded_total")

#define COUNTER_ID(id, name) id,
enum counter {
	FOR_EACH_COUNTER(COUNTER_ID) COUNTER_COUNT
};

struct globals {
	const struct config *config;
	const char *helper_dir;
	struct logger logger;
	struct backoffs backoffs;
	struct changes *changes; /* of the uploads; NULL until there are tenants */
	int cancel_fd;           /* becomes readable, for good, when all jobs are to end */
	int wake_fd;             /* an eventfd that has the waiting requests look again */
	_Atomic uint64_t counters[COUNTER_COUNT];
	_Atomic uint64_t cache_bytes;  /* as the last sweep found it, and what was added since */
	_Atomic uint64_t cache_budget; /* that the last sweep held it to */
};

static inline void counter_add(struct globals *globals, enum counter counter, uint64_t amount)
{
	atomic_fetch_add_explicit(&globals->counters[counter], amount, memory_order_relaxed);
}

/* Waits up to `wait_ms` for `fd`, which may be -1, to be readable, and returns whether it is. Fails
 * with ECANCELED as soon as all jobs are to end. */
static inline int wait_unless_stopping(const struct globals *globals, int fd, int wait_ms,
				       struct symd_error *err)
{
	struct pollfd fds[] = {{globals->cancel_fd, POLLIN, 0}, {fd, POLLIN, 0}};
	int count = poll(fds, COUNT_OF(fds), wait_ms);
	return fds[0].revents ? fail(err, ECANCELED, "the daemon is stopping") : count > 0;
}
