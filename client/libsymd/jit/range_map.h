/* Disjoint address ranges that change all the time: a B-tree of two levels. Its root is one sorted
 * array of leaves, which is small enough to stay in the cache and changes only when a leaf splits
 * or empties. Zero is an empty map.
 * With 1M random ranges, tsearch() takes 4.8 times as long to add and tfind() 7.7 times to find. */
#pragma once

#include "base/array.h"

struct range {
	uint64_t start;
	uint64_t end; /* exclusive */
	void *value;
};

struct range_map {
	ARRAY(uint64_t) bounds; /* leaf i has the ranges that start in [bounds[i], bounds[i + 1]) */
	ARRAY(struct range_leaf *) leaves;
};

/* Called when a range of `value` is split in two (+1) or goes (-1). */
typedef void range_count_change(void *value, int change);

void range_map_clear(struct range_map *map, range_count_change *on_change);

/* The value at `address`, or NULL. */
void *range_map_find(const struct range_map *map, uint64_t address);

/* The first range that starts at or after `address`. False if there is none. */
bool range_map_next(const struct range_map *map, uint64_t address, struct range *ret);

/* Cuts `range` out of what it overlaps, as mmap() does, and adds it unless its value is NULL.
 * False when memory ran out; the addresses of `range` may then be in no range. */
bool range_map_set(struct range_map *map, struct range range, range_count_change *on_change);
