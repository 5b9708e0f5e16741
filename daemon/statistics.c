#include "daemon/statistics.h"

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

static const char *const tally_names[TALLY_COUNT] = {
	[TALLY_CONNECTIONS] = "connections_total",
	[TALLY_CONNECTIONS_DROPPED] = "connections_dropped_total",
	[TALLY_REQUESTS] = "requests_total",
	[TALLY_REQUESTS_REFUSED] = "requests_refused_total",
	[TALLY_ADDRESSES] = "addresses_total",
	[TALLY_MODULE_HITS] = "module_hits_total",
	[TALLY_MODULE_MISSES] = "module_misses_total",
	[TALLY_MODULES_CLOSED] = "modules_closed_total",
	[TALLY_JOBS] = "jobs_total",
	[TALLY_JOBS_FAILED] = "jobs_failed_total",
	[TALLY_PARTS_OPENED] = "parts_opened_total",
	[TALLY_PARTS_BUILT] = "parts_built_total",
	[TALLY_PARTS_DAMAGED] = "parts_damaged_total",
	[TALLY_PARTS_UNSAVED] = "parts_unsaved_total",
	[TALLY_CACHE_EVICTIONS] = "cache_evictions_total",
	[TALLY_DOWNLOADS] = "downloads_total",
	[TALLY_DOWNLOAD_MISSES] = "download_misses_total",
	[TALLY_DOWNLOAD_FAILURES] = "download_failures_total",
	[TALLY_BUCKET_HITS] = "bucket_hits_total",
	[TALLY_BUCKET_MISSES] = "bucket_misses_total",
	[TALLY_BUCKET_REFUSALS] = "bucket_refusals_total",
	[TALLY_BUCKET_UPLOADS] = "bucket_uploads_total",
	[TALLY_BUCKET_FAILURES] = "bucket_failures_total",
	[TALLY_MODULES_PUBLISHED] = "modules_published_total",
};

void statistics_read(const struct daemon *daemon, struct statistic ret[STATISTIC_COUNT])
{
	const struct commons *commons = &daemon->commons;
	*ret++ = (struct statistic){"cache_bytes", commons->cache_bytes,
				    MAX(commons->cache_budget, 1)};
	for (size_t i = 0; i < RESOURCE_COUNT; i++)
		*ret++ = (struct statistic){resource_names[i], daemon->users.used[i],
					    daemon->users.limits[i]};
	for (size_t i = 0; i < TALLY_COUNT; i++)
		*ret++ = (struct statistic){tally_names[i], commons->tallies[i], 0};
}
