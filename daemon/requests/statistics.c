#include "daemon/requests/statistics.h"

static const char *const resource_names[RESOURCE_COUNT] = {
	[RESOURCE_CONNECTIONS] = "connections",
	[RESOURCE_REQUESTS] = "requests",
	[RESOURCE_BATCHES] = "batches",
	[RESOURCE_QUEUED_BYTES] = "queued_bytes",
	[RESOURCE_FILES] = "files_open",
	[RESOURCE_HELD_FILES] = "files_held",
	[RESOURCE_KNOWN_FILES] = "files_known",
	[RESOURCE_MODULES] = "modules_open",
	[RESOURCE_PARTS] = "parts_open",
	[RESOURCE_MAPPED_BYTES] = "mapped_bytes",
	[RESOURCE_JOBS] = "jobs",
};

static const char *const counter_names[COUNTER_COUNT] = {
	[COUNTER_CONNECTIONS] = "connections_total",
	[COUNTER_CONNECTIONS_DROPPED] = "connections_dropped_total",
	[COUNTER_REQUESTS] = "requests_total",
	[COUNTER_REQUESTS_REFUSED] = "requests_refused_total",
	[COUNTER_ADDRESSES] = "addresses_total",
	[COUNTER_MODULE_HITS] = "module_hits_total",
	[COUNTER_MODULE_MISSES] = "module_misses_total",
	[COUNTER_MODULES_CLOSED] = "modules_closed_total",
	[COUNTER_JOBS] = "jobs_total",
	[COUNTER_JOBS_FAILED] = "jobs_failed_total",
	[COUNTER_PARTS_OPENED] = "parts_opened_total",
	[COUNTER_PARTS_BUILT] = "parts_built_total",
	[COUNTER_PARTS_DAMAGED] = "parts_damaged_total",
	[COUNTER_PARTS_UNSAVED] = "parts_unsaved_total",
	[COUNTER_CACHE_EVICTIONS] = "cache_evictions_total",
	[COUNTER_DOWNLOADS] = "downloads_total",
	[COUNTER_DOWNLOAD_MISSES] = "download_misses_total",
	[COUNTER_DOWNLOAD_FAILURES] = "download_failures_total",
	[COUNTER_BUCKET_HITS] = "bucket_hits_total",
	[COUNTER_BUCKET_MISSES] = "bucket_misses_total",
	[COUNTER_BUCKET_REFUSALS] = "bucket_refusals_total",
	[COUNTER_BUCKET_UPLOADS] = "bucket_uploads_total",
	[COUNTER_BUCKET_FAILURES] = "bucket_failures_total",
	[COUNTER_MODULES_PUBLISHED] = "modules_published_total",
};

void statistics_read(const struct globals *globals, const struct users *users,
		     struct statistic ret[STATISTIC_COUNT])
{

	*ret++ = (struct statistic){.name = "cache_bytes",
				    .value = globals->cache_bytes,
				    .limit = MAX(globals->cache_budget, 1)};
	for (size_t i = 0; i < RESOURCE_COUNT; i++)
		*ret++ = (struct statistic){.name = resource_names[i],
					    .value = users->used[i],
					    .limit = users->limits[i]};
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		*ret++ =
			(struct statistic){.name = counter_names[i], .value = globals->counters[i]};
}
