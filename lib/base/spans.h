/* Resolves overlapping address ranges into disjoint ones. */
#pragma once

#include "base/array.h"
#include "base/sort.h"

struct span {
	uint64_t start;
	uint64_t end; /* exclusive */
	uint64_t rank;
	uint64_t value; /* the caller's */
};

typedef ARRAY(struct span) span_array;

/* Sets `flat` to the visible pieces of `spans`, in address order: each address goes to the span
 * of highest rank that covers it, and among equals to the one that starts last, or was added
 * last. Sorts `spans` by start. False when memory ran out. */
bool spans_flatten(span_array *spans, span_array *flat);

/* The one of the flattened spans that covers `address`, or NULL. */
static inline const struct span *spans_find(const span_array *flat, uint64_t address)
{
	size_t before = count_keys_up_to(flat->items, flat->count, sizeof(*flat->items), address);
	return before && flat->items[before - 1].end > address ? &flat->items[before - 1] : NULL;
}
