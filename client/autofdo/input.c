#include "autofdo/input.h"

#include "base/sort.h"

void input_clear(struct input *input)
{
	free(input->code.items);
	samples_clear(&input->samples);
	free(input->ran.items);
	free(input->functions.items);
}

bool ranges_settle(range_array *ranges)
{
	if (!sort_by_key(ranges->items, ranges->count, sizeof(*ranges->items)))
		return false;

	size_t kept = 0;
	ARRAY_FOREACH(range, ranges) {
		if (kept && range->start < ranges->items[kept - 1].end)
			ranges->items[kept - 1].end = MAX(ranges->items[kept - 1].end, range->end);
		else
			ranges->items[kept++] = *range;
	}
	ranges->count = kept;
	return true;
}

int input_symbolize(const struct input *input, const struct counted_pair *pairs, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err)
{
	struct symd_address addresses[2 * BATCH_PAIRS];
	count = MIN(count, BATCH_PAIRS);
	for (size_t i = 0; i < count; i++) {
		addresses[2 * i] = (struct symd_address){input->module, pairs[i].from, 0};
		addresses[2 * i + 1] = (struct symd_address){input->module, pairs[i].to, 0};
	}
	int r = symd_symbolize(input->symd, addresses, 2 * count, flags, input->result, ret, err);
	return r < 0 ? r : (int)count;
}
