/* GLib's GArray takes 7 times as long to push 500,000 words, and aborts without memory. */
#include "base/array.h"

#include <string.h>

bool array_grow(void *owner, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
	if (extra > SIZE_MAX / 2 - count)
		return false;

	void *items;
	memcpy(&items, owner, sizeof(items));
	size_t grown = MAX(count + extra, MAX(2 * *capacity, 8));
	items = reallocarray(items, grown, item_size);
	if (!items)
		return false;

	memcpy(owner, &items, sizeof(items));
	*capacity = grown;
	return true;
}
