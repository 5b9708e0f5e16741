/* Finds the row that covers an address. Rows tile the whole address space: the first starts at 0
 * and each ends where the next starts, so a gap is a row like any other and a search cannot miss.
 *
 * Clusters of rows form regions, so that empty space costs nothing. A region is cut into buckets
 * of at most 256 bytes; a directory gives each bucket's rows, and a row's one-byte key is the
 * offset of its start in its bucket.
 *
 * A search is three steps, each of which prefetches what the next reads. Run each step over a
 * whole batch and the cache misses overlap. */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/array.h"
#include "base/sort.h"
#include "index/container.h"
#include "index/writer.h"

/* Keys are compared this many at a time; as many bytes of padding follow the last. */
#define ADDRESS_MAP_KEY_GROUP 32

struct address_region {
	uint64_t start;
	uint32_t first_bucket;
	uint32_t bucket_count;
};

struct address_map {
	const struct address_region *regions;
	const uint32_t *directory; /* each bucket's first row, then row_count */
	const uint8_t *keys;
	uint32_t region_count;
	uint32_t bucket_count;
	uint32_t row_count;
	uint32_t bucket_bits;

	/* The largest region, which most addresses are in and so need not search for. */
	struct largest_region {
		uint64_t start;
		uint64_t size;
		uint32_t index;
		uint32_t first_bucket;
	} largest;
};

/* A search in progress. */
struct address_probe {
	uint32_t region;
	uint32_t bucket;
	uint8_t key;
};

void address_map_open(struct address_map *map, struct part_reader *reader, const char *id);
/* After this, no search reads outside the map or gives a row that does not exist. */
int address_map_validate(const struct address_map *map, const char *id, struct symd_error *err);

/* `starts` rises strictly from 0. `ret_buckets`, unless NULL, gets the bucket where each starts. */
void address_map_write(struct part_writer *writer, const char *id, const uint64_t *starts,
		       size_t row_count, uint32_t *ret_buckets);

static ALWAYS_INLINE struct address_probe address_map_begin(const struct address_map *map,
							    uint64_t addr)
{
	struct address_probe probe = {.region = map->largest.index,
				      .bucket = map->largest.first_bucket};
	uint64_t offset = addr - map->largest.start;
	if (UNLIKELY(offset >= map->largest.size)) {
		size_t count = count_keys_up_to(map->regions, map->region_count,
						sizeof(*map->regions), addr);
		const struct address_region *region = &map->regions[count - 1];
		probe.region = (uint32_t)count - 1;
		probe.bucket = region->first_bucket;
		/* What lies between two regions belongs to the first one's last row. */
		offset = MIN(addr - region->start,
			     ((uint64_t)region->bucket_count << map->bucket_bits) - 1);
	}
	probe.bucket += (uint32_t)(offset >> map->bucket_bits);
	probe.key = (uint8_t)(offset & ((1U << map->bucket_bits) - 1));
	PREFETCH(&map->directory[probe.bucket]);
	return probe;
}

/* Optional. */
static inline void address_map_advance(const struct address_map *map, struct address_probe probe)
{
	const uint8_t *keys = &map->keys[map->directory[probe.bucket]];
	PREFETCH(keys);
	PREFETCH(keys + ADDRESS_MAP_KEY_GROUP - 1);
}

/* How many of the `count` ascending keys are at most `key`. */
static inline uint32_t address_keys_count_portable(const uint8_t *keys, uint32_t count, uint8_t key)
{
	uint32_t up_to = 0;
	while (up_to < count && keys[up_to] <= key)
		up_to++;
	return up_to;
}

#ifdef __SSE2__
static inline uint32_t address_keys_count(const uint8_t *keys, uint32_t count, uint8_t key)
{
	const __m128i limit = _mm_set1_epi8((char)key);
	for (uint32_t base = 0;; base += ADDRESS_MAP_KEY_GROUP) {
		__m128i low = _mm_loadu_si128((const void *)(keys + base));
		__m128i high = _mm_loadu_si128((const void *)(keys + base + 16));
		low = _mm_cmpeq_epi8(_mm_max_epu8(low, limit), limit);
		high = _mm_cmpeq_epi8(_mm_max_epu8(high, limit), limit);
		uint64_t at_most =
			(uint32_t)_mm_movemask_epi8(low) | (uint32_t)_mm_movemask_epi8(high) << 16;
		uint32_t up_to = MIN(base + trailing_zeros(~at_most), count);
		if (LIKELY(up_to < base + ADDRESS_MAP_KEY_GROUP))
			return up_to;
	}
}
#else
#define address_keys_count address_keys_count_portable
#endif

static inline uint32_t address_map_finish(const struct address_map *map, struct address_probe probe)
{
	uint32_t first = map->directory[probe.bucket];
	uint32_t count = map->directory[probe.bucket + 1] - first;
	return first + address_keys_count(map->keys + first, count, probe.key) - 1;
}

static inline uint32_t address_map_find(const struct address_map *map, uint64_t addr)
{
	return address_map_finish(map, address_map_begin(map, addr));
}

/* The range of `row`, which `probe` found. The last row's end is given as UINT64_MAX. */
void address_map_bounds(const struct address_map *map, struct address_probe probe, uint32_t row,
			uint64_t *ret_start, uint64_t *ret_end);

/* The same without a scan, given the buckets where `row` and the next start. */
static inline void address_map_bounds_by_buckets(const struct address_map *map,
						 struct address_probe probe, uint32_t row,
						 uint32_t bucket, uint32_t next_bucket,
						 uint64_t *ret_start, uint64_t *ret_end)
{
	const struct address_region *region = &map->regions[probe.region];
	uint64_t origin = region->start - ((uint64_t)region->first_bucket << map->bucket_bits);
	*ret_start = origin + ((uint64_t)bucket << map->bucket_bits) + map->keys[row];
	if (LIKELY(row + 1 != map->directory[region->first_bucket + region->bucket_count]))
		*ret_end =
			origin + ((uint64_t)next_bucket << map->bucket_bits) + map->keys[row + 1];
	else
		*ret_end = probe.region + 1 < map->region_count ? region[1].start : UINT64_MAX;
}
