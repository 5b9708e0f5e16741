#include "base/sort.h"

/* Keys are merged apart from their records, which then move only once. */
struct entry {
	uint64_t key;
	size_t index;
};

static void merge(const struct entry *left, const struct entry *middle, const struct entry *end,
		  struct entry *to)
{
	const struct entry *right = middle;
	while (left < middle && right < end) {
		bool take_right = right->key < left->key;
		*to++ = *(take_right ? right : left);
		right += take_right;
		left += !take_right;
	}
	memcpy(to, left, (size_t)(middle - left) * sizeof(*to));
	memcpy(to + (middle - left), right, (size_t)(end - right) * sizeof(*to));
}

/* Run i is [bounds[i], bounds[i + 1]). Returns the one of the two arrays that holds the result. */
static struct entry *merge_runs(struct entry *from, struct entry *to, size_t *bounds, size_t runs)
{
	while (runs > 1) {
		size_t merged = 0;
		for (size_t i = 0; i < runs; i += 2) {
			size_t end = bounds[MIN(i + 2, runs)];
			merge(from + bounds[i], from + bounds[i + 1], from + end, to + bounds[i]);
			bounds[++merged] = end;
		}
		runs = merged;

		struct entry *swap = from;
		from = to;
		to = swap;
	}
	return from;
}

bool sort_by_key(void *items, size_t count, size_t item_size)
{
	uint8_t *bytes = items;
	size_t runs = 1;
	for (size_t i = 1; i < count; i++)
		runs += load_u64(bytes + i * item_size) < load_u64(bytes + (i - 1) * item_size);
	if (runs == 1)
		return true;

	AUTO_FREE struct entry *entries = reallocarray(NULL, count, 2 * sizeof(*entries));
	AUTO_FREE size_t *bounds = calloc(runs + 1, sizeof(*bounds));
	AUTO_FREE uint8_t *unsorted = reallocarray(NULL, count, item_size);
	if (!entries || !bounds || !unsorted)
		return false;

	for (size_t i = 0, run = 0; i < count; i++) {
		entries[i] = (struct entry){load_u64(bytes + i * item_size), i};
		if (i > 0 && entries[i].key < entries[i - 1].key)
			bounds[++run] = i;
	}
	bounds[runs] = count;
	const struct entry *sorted = merge_runs(entries, entries + count, bounds, runs);

	memcpy(unsorted, items, count * item_size);
	for (size_t i = 0; i < count; i++)
		memcpy(bytes + i * item_size, unsorted + sorted[i].index * item_size, item_size);
	return true;
}
