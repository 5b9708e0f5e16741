/* Sorting and searching records whose first member is a uint64_t key. */
#pragma once

#include "base/bytes.h"

/* Stable, and takes time n log(runs) at most: sorted input costs one pass, and a symbol table
 * little more. False when memory ran out; the items are then unchanged. */
bool sort_by_key(void *items, size_t count, size_t item_size);

/* How many of the sorted items have a key of at most `key`. bsearch() finds only equal keys. */
static inline size_t count_keys_up_to(const void *items, size_t count, size_t item_size,
				      uint64_t key)
{
	if (count == 0)
		return 0;

	const uint8_t *bytes = items;
	size_t base = 0;
	while (count > 1) {
		size_t half = count / 2;
		base += load_u64(bytes + (base + half) * item_size) <= key ? half : 0;
		count -= half;
	}
	return base + (load_u64(bytes + base * item_size) <= key);
}
