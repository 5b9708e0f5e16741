/* qsort() takes 4.6 times as long on 500,000 records of 40 bytes, and need not be stable. */
#include "base/sort.h"

#define DIGIT_BITS 11
#define DIGIT_MASK ((1U << DIGIT_BITS) - 1)

/* Keys are sorted apart from their records, which then move only once. */
struct sort_entry {
	uint64_t key;
	size_t index;
};

static void merge(const struct sort_entry *left, const struct sort_entry *middle,
		  const struct sort_entry *end, struct sort_entry *to)
{
	const struct sort_entry *right = middle;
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
static struct sort_entry *merge_runs(struct sort_entry *from, struct sort_entry *to, size_t *bounds,
				     size_t runs)
{
	while (runs > 1) {
		size_t merged = 0;
		for (size_t i = 0; i < runs; i += 2) {
			size_t end = bounds[MIN(i + 2, runs)];
			merge(from + bounds[i], from + bounds[i + 1], from + end, to + bounds[i]);
			bounds[++merged] = end;
		}
		runs = merged;

		struct sort_entry *swap = from;
		from = to;
		to = swap;
	}
	return from;
}

/* Sorts by the digits that `varying` spans, from the lowest up. Returns as merge_runs() does. */
static struct sort_entry *sort_digits(struct sort_entry *from, struct sort_entry *to, size_t count,
				      uint64_t varying)
{
	for (unsigned shift = trailing_zeros(varying); shift < bit_width(varying);
	     shift += DIGIT_BITS) {
		size_t starts[(1 << DIGIT_BITS) + 1] = {0};
		for (size_t i = 0; i < count; i++)
			starts[(from[i].key >> shift & DIGIT_MASK) + 1]++;
		for (size_t digit = 1; digit <= DIGIT_MASK; digit++)
			starts[digit] += starts[digit - 1];
		for (size_t i = 0; i < count; i++)
			to[starts[from[i].key >> shift & DIGIT_MASK]++] = from[i];

		struct sort_entry *swap = from;
		from = to;
		to = swap;
	}
	return from;
}

/* Those that vary, and do not always repeat the bit below, as a kernel's sign-extended addresses
 * do. */
static uint64_t deciding_bits(const struct sort_entry *entries, size_t count)
{
	uint64_t varying = 0, independent = 0;
	for (size_t i = 0; i < count; i++) {
		varying |= entries[i].key ^ entries[0].key;
		independent |= entries[i].key ^ entries[i].key << 1;
	}
	return varying & independent;
}

/* Merging takes a pass for each doubling of the runs. That is few for .symtab, but .dynsym is in
 * the order of a hash, and then a pass for each digit is fewer. NULL when memory ran out. */
static const struct sort_entry *sort_entries(struct sort_entry *entries, size_t count, size_t runs)
{
	uint64_t varying = deciding_bits(entries, count);
	size_t digits = howmany(bit_width(varying) - trailing_zeros(varying), DIGIT_BITS);
	if (count > DIGIT_MASK && digits < bit_width(runs - 1))
		return sort_digits(entries, entries + count, count, varying);

	AUTO_FREE size_t *bounds = calloc(runs + 1, sizeof(*bounds));
	if (!bounds)
		return NULL;
	for (size_t i = 1, run = 0; i < count; i++)
		if (entries[i].key < entries[i - 1].key)
			bounds[++run] = i;
	bounds[runs] = count;
	return merge_runs(entries, entries + count, bounds, runs);
}

bool sort_by_key(void *items, size_t count, size_t item_size)
{
	uint8_t *bytes = items;
	size_t runs = 1;
	for (size_t i = 1; i < count; i++)
		runs += load_u64(bytes + i * item_size) < load_u64(bytes + (i - 1) * item_size);
	if (runs == 1)
		return true;

	AUTO_FREE struct sort_entry *entries =
		reallocarray(NULL, count, 2 * sizeof(*entries) + item_size);
	if (!entries)
		return false;
	for (size_t i = 0; i < count; i++)
		entries[i] = (struct sort_entry){load_u64(bytes + i * item_size), i};
	const struct sort_entry *sorted = sort_entries(entries, count, runs);
	if (!sorted)
		return false;

	const uint8_t *unsorted = memcpy(entries + 2 * count, items, count * item_size);
	for (size_t i = 0; i < count; i++)
		memcpy(bytes + i * item_size, unsorted + sorted[i].index * item_size, item_size);
	return true;
}
