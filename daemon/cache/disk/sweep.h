/* Listing the cache, and keeping it within its budget. These functions block. */
#pragma once

#include <sys/statvfs.h>

#include "base/hash.h"
#include "daemon/cache/disk/store.h"

/* One owner's parts of one module. */
struct cached_module {
	uint64_t used_ms; /* on the wall clock */
	owner_id owner;
	const char *path;
	uint64_t size; /* on disk */
	uint32_t kinds;
};

struct cache_listing {
	ARRAY(struct cached_module) modules;
	struct arena paths;
};

/* Fills an empty listing, in no order. */
int cache_list(const struct globals *globals, struct cache_listing *listing,
	       struct symd_error *err);
void cache_listing_clear(struct cache_listing *listing);

/* How much of a disk the cache leaves free. */
uint64_t disk_reserve(const struct statvfs *disk);
/* How much the cache may hold now: its configured size, or less if the disk is nearly full. */
uint64_t cache_budget(const struct globals *globals);

/* The key in `recent` of a module's folder. */
uint64_t sweep_key(const char *path);

/* Deletes abandoned drafts and, if the cache is past its budget, modules until it is a tenth below:
 * always of the owner who has most, the one used longest ago. `recent` has wall-clock times of use
 * that the folders do not show yet. */
int cache_sweep(struct globals *globals, const struct int_map *recent, struct symd_error *err);
