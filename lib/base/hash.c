#include "base/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size)
{
	return XXH3_64bits(data, size);
}

void hash_bytes_wide(struct bytes bytes, uint8_t digest[HASH_WIDE_SIZE])
{
	XXH128_canonical_t canonical;
	XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data, bytes.size));
	memcpy(digest, canonical.digest, HASH_WIDE_SIZE);
}

struct hasher {
	XXH3_state_t state;
};

struct hasher *hasher_new(void)
{
	struct hasher *hasher = aligned_alloc(_Alignof(struct hasher), sizeof(*hasher));
	if (hasher) {
		XXH3_INITSTATE(&hasher->state);
		XXH3_64bits_reset(&hasher->state);
	}
	return hasher;
}

void hasher_add(struct hasher *hasher, const void *data, size_t size)
{
	XXH3_64bits_update(&hasher->state, data, size);
}

uint64_t hasher_digest(const struct hasher *hasher)
{
	return XXH3_64bits_digest(&hasher->state);
}

/* On 500,000 keys GLib's GHashTable takes 2.4 times as long, and tsearch() 15 times. */
void int_map_clear(struct int_map *map)
{
	free(map->slots);
	*map = (struct int_map){0};
}

void int_map_reset(struct int_map *map)
{
	if (map->count)
		memset(map->slots, 0, sizeof(*map->slots) << map->bits);
	map->count = 0;
}

bool int_map_reserve(struct int_map *map, size_t extra)
{
	unsigned bits = bit_width(2 * MAX(map->count + extra, 8) - 1);
	if (bits <= map->bits)
		return true;

	struct int_map grown = {.count = map->count, .bits = bits};
	grown.slots = calloc((size_t)1 << bits, sizeof(*grown.slots));
	if (!grown.slots)
		return false;

	for (size_t i = 0; map->slots && i < (size_t)1 << map->bits; i++)
		if (map->slots[i].key)
			*int_map_probe(&grown, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = grown;
	return true;
}
