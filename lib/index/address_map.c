#include "index/address_map.h"

#include <assert.h>

#include "base/cursor.h"

/* A longer stretch without a new row starts a new region. */
#define REGION_GAP (64 * KIB)
#define MIN_BUCKET_BITS 4
#define MAX_BUCKET_BITS 8

struct map_header {
	uint32_t region_count;
	uint32_t bucket_count;
	uint32_t row_count;
	uint32_t bucket_bits;
};

static void find_largest_region(struct address_map *map)
{
	for (uint32_t i = 0; i < map->region_count; i++) {
		const struct address_region *region = &map->regions[i];
		uint64_t end = i + 1 < map->region_count ? region[1].start : UINT64_MAX;
		uint64_t size = MIN((uint64_t)region->bucket_count << map->bucket_bits,
				    end - region->start);
		if (size > map->largest.size)
			map->largest = (struct largest_region){region->start, size, i,
							       region->first_bucket};
	}
}

void address_map_open(struct address_map *map, struct part_reader *reader, const char *id)
{
	struct cursor c = cursor_over(container_chunk(reader->container, id), false);
	map->region_count = cursor_u32(&c);
	map->bucket_count = cursor_u32(&c);
	map->row_count = cursor_u32(&c);
	map->bucket_bits = cursor_u32(&c);
	map->regions =
		(const void *)cursor_bytes(&c, map->region_count * sizeof(*map->regions)).data;
	map->directory = (const void *)cursor_bytes(&c, ((uint64_t)map->bucket_count + 1) * 4).data;
	map->keys = cursor_bytes(&c, (uint64_t)map->row_count + ADDRESS_MAP_KEY_GROUP).data;
	part_reader_require(reader, !c.overrun, id, "its counts exceed its size");
	part_reader_require(reader, map->bucket_bits <= MAX_BUCKET_BITS, id,
			    "its buckets are too large");
	map->largest = (struct largest_region){0};
	if (!c.overrun && map->bucket_bits <= MAX_BUCKET_BITS)
		find_largest_region(map);
}

static bool directory_is_sound(const struct address_map *map)
{
	if (map->directory[0] != 0 || map->directory[map->bucket_count] != map->row_count)
		return false;

	bool ascends = true;
	for (uint32_t i = 0; i < map->bucket_count; i++)
		ascends &= map->directory[i] <= map->directory[i + 1];
	return ascends;
}

/* Regions ascend from address 0 and share out the buckets, and each has a row in its first and
 * last bucket, which ends the scans of address_map_bounds(). */
static bool regions_are_sound(const struct address_map *map)
{
	uint64_t bucket = 0;
	for (uint32_t i = 0; i < map->region_count; i++) {
		const struct address_region *region = &map->regions[i];
		uint64_t end = bucket + region->bucket_count;
		if (i == 0 ? region->start != 0 : region->start <= region[-1].start)
			return false;
		if (region->first_bucket != bucket || end == bucket || end > map->bucket_count)
			return false;
		if (map->directory[bucket] == map->directory[bucket + 1] ||
		    map->directory[end - 1] == map->directory[end] ||
		    map->keys[map->directory[bucket]] != 0)
			return false;
		bucket = end;
	}
	return bucket > 0 && bucket == map->bucket_count;
}

int address_map_validate(const struct address_map *map, const char *id, struct symd_error *err)
{
	if (!directory_is_sound(map))
		return fail_damaged(err, id, "its directory does not ascend through the rows");
	if (!regions_are_sound(map))
		return fail_damaged(err, id, "its regions do not tile the buckets");
	return 0;
}

void address_map_bounds(const struct address_map *map, struct address_probe probe, uint32_t row,
			uint64_t *ret_start, uint64_t *ret_end)
{
	uint32_t bucket = probe.bucket, next_bucket = probe.bucket;
	while (map->directory[bucket] > row)
		bucket--;
	while (row + 1 < map->row_count && map->directory[next_bucket + 1] <= row + 1)
		next_bucket++;
	address_map_bounds_by_buckets(map, probe, row, bucket, next_bucket, ret_start, ret_end);
}

/* The largest buckets whose keys one comparison nearly always covers. */
static uint32_t choose_bucket_bits(const uint64_t *starts, size_t row_count)
{
	uint64_t covered = 0;
	for (size_t i = 1; i < row_count; i++)
		covered += MIN(starts[i] - starts[i - 1], 1U << MAX_BUCKET_BITS);

	uint32_t bits = MAX_BUCKET_BITS;
	while (bits > MIN_BUCKET_BITS &&
	       (row_count - 1) << bits > covered * ADDRESS_MAP_KEY_GROUP / 2)
		bits--;
	return bits;
}

void address_map_write(struct part_writer *writer, const char *id, const uint64_t *starts,
		       size_t row_count, uint32_t *ret_buckets)
{
	assert(row_count > 0 && starts[0] == 0);
	uint32_t bits = choose_bucket_bits(starts, row_count);
	AUTO_ARRAY(struct address_region) regions = {0};
	AUTO_ARRAY(uint32_t) directory = {0};
	AUTO_FREE uint8_t *keys = calloc(row_count + ADDRESS_MAP_KEY_GROUP, 1);

	bool ok = keys != NULL;
	for (size_t row = 0; ok && row < row_count; row++) {
		assert(row == 0 || starts[row] > starts[row - 1]);
		if (row == 0 || starts[row] - starts[row - 1] > REGION_GAP) {
			struct address_region next = {starts[row], (uint32_t)directory.count, 0};
			ok = array_push(&regions, next);
			if (!ok)
				break;
		}
		struct address_region *region = array_last(&regions);
		uint64_t offset = starts[row] - region->start;
		for (; ok && region->bucket_count <= offset >> bits; region->bucket_count++)
			ok = array_push(&directory, (uint32_t)row);
		keys[row] = (uint8_t)(offset & ((1U << bits) - 1));
		if (ret_buckets)
			ret_buckets[row] = (uint32_t)directory.count - 1;
	}
	if (!ok || !array_push(&directory, (uint32_t)row_count)) {
		part_writer_fail(writer, -ENOMEM);
		return;
	}
	if (row_count > INT32_MAX || directory.count > INT32_MAX)
		part_writer_fail(writer, -EOVERFLOW);

	struct map_header header = {(uint32_t)regions.count, (uint32_t)directory.count - 1,
				    (uint32_t)row_count, bits};
	part_writer_add(writer, id, &header, sizeof(header));
	part_writer_append(writer, regions.items, regions.count * sizeof(*regions.items));
	part_writer_append(writer, directory.items, directory.count * sizeof(*directory.items));
	part_writer_append(writer, keys, row_count + ADDRESS_MAP_KEY_GROUP);
}
