/* A growable array: ARRAY(T) is a plain struct, zero when empty, released with free(a.items). */
#pragma once

#include "base/compiler.h"

#define ARRAY(type)                                                                                \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

/* A local array that is released when it leaves scope. */
#define AUTO_ARRAY(type) AUTO_FREE ARRAY(type)

/* Makes room for `extra` more items. False when memory ran out; the array is then unchanged. */
#define array_reserve(a, extra)                                                                    \
	((a)->capacity - (a)->count >= (extra) ||                                                  \
	 array_grow(&(a)->items, &(a)->capacity, (a)->count, extra, sizeof(TYPEOF(*(a)->items))))

/* Appends an item, likewise. */
#define array_push(a, ...) (array_reserve(a, 1) && ((a)->items[(a)->count++] = (__VA_ARGS__), true))

#define array_last(a) (&(a)->items[(a)->count - 1])

#define ARRAY_FOREACH(item, a)                                                                     \
	for (TYPEOF(*(a)->items) * (item) = (a)->items;                                            \
	     (item) && (item) < (a)->items + (a)->count; (item)++)

/* `owner` points to the array's pointer. */
bool array_grow(void *owner, size_t *capacity, size_t count, size_t extra, size_t item_size);
