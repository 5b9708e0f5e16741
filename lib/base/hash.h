/* Hashing (XXH3), and a map from integers to integers. */
#pragma once

#include "base/bytes.h"

#define HASH_WIDE_SIZE 16

uint64_t hash_bytes(const void *data, size_t size);
/* The 128-bit hash, most significant byte first. */
void hash_bytes_wide(struct bytes bytes, uint8_t digest[HASH_WIDE_SIZE]);

/* Gives hash_bytes() of all that is added to it. Release it with free(). */
struct hasher;
struct hasher *hasher_new(void);
DEFINE_OWNED(hasher, free);
void hasher_add(struct hasher *hasher, const void *data, size_t size);
uint64_t hasher_digest(const struct hasher *hasher);

/* Keys are never 0. Zero is an empty map. */
struct int_map {
	struct int_map_slot {
		uint64_t key;
		uint64_t value;
	} * slots;
	size_t count;
	unsigned bits; /* there are 1 << bits slots */
};

void int_map_clear(struct int_map *map);
/* Empties it, but keeps its memory. */
void int_map_reset(struct int_map *map);
/* Makes room for `extra` more keys. False when memory ran out. */
bool int_map_reserve(struct int_map *map, size_t extra);

/* The slot that holds `key`, or the empty one where it would go. The map must have slots. */
static inline struct int_map_slot *int_map_probe(const struct int_map *map, uint64_t key)
{
	size_t mask = ((size_t)1 << map->bits) - 1;
	size_t i = (key * 0x9e3779b97f4a7c15) >> (64 - map->bits);
	while (map->slots[i].key != key && map->slots[i].key != 0)
		i = (i + 1) & mask;
	return &map->slots[i];
}

/* 0 for a key that is absent. */
static inline uint64_t int_map_get(const struct int_map *map, uint64_t key)
{
	return map->slots ? int_map_probe(map, key)->value : 0;
}

/* The value under `key`, added as 0 if absent, and valid until the next addition; or NULL when
 * memory ran out. */
static inline uint64_t *int_map_at(struct int_map *map, uint64_t key)
{
	if (UNLIKELY(2 * (map->count + 1) > (size_t)1 << map->bits) && !int_map_reserve(map, 1))
		return NULL;
	struct int_map_slot *slot = int_map_probe(map, key);
	map->count += slot->key == 0;
	slot->key = key;
	return &slot->value;
}
