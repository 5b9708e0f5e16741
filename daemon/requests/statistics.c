#include "daemon/requests/statistics.h"

static const char *const resource_names[RESOURCE_COUNT] = {
	[RESOURCE_CONNECTIONS] = "connections",   [RESOURCE_REQUESTS] = "requests",
	[RESOURCE_BATCHES] = "batches",           [RESOURCE_QUEUED_BYTES] = "queued_bytes",
	[RESOURCE_FILES] = "files_open",          [RESOURCE_HELD_FILES] = "files_held",
	[RESOURCE_KNOWN_FILES] = "files_known",   [RESOURCE_UPLOADS] = "uploads",
	[RESOURCE_MODULES] = "modules_open",      [RESOURCE_PARTS] = "parts_open",
	[RESOURCE_MAPPED_BYTES] = "mapped_bytes", [RESOURCE_JOBS] = "jobs",
};

#define COUNTER_NAME(id, name) name,
static const char *const counter_names[] = {FOR_EACH_COUNTER(COUNTER_NAME)};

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
