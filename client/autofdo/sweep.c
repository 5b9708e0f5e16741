#include "autofdo/sweep.h"

#include "autofdo/formats/counts.h"
#include "base/sort.h"

#define INSTRUCTION_SIZE 4
/* The rows of this much code stay in the processor's cache. */
#define SHARE_SIZE (32 * KIB)

struct edge {
	uint64_t elf_addr;
	uint64_t count;
};

/* Those of one side of the ranges, by address. They end with one at UINT64_MAX. */
struct edges {
	struct edge *items;
	const struct edge *next;
};

struct sweep {
	struct edges firsts;
	struct edges lasts;
	/* The sum of the ranges that have begun and not ended: exact, so that it falls again. */
	uint64_t open_low;
	uint64_t open_carries;
};

static bool list_edges(struct edges *edges, const struct input *input, bool lasts)
{
	size_t count = input->ran.count;
	edges->next = edges->items = calloc(count + 1, sizeof(*edges->items));
	if (!edges->items)
		return false;

	for (size_t i = 0; i < count; i++) {
		const struct counted_pair *pair = &input->ran.items[i];
		edges->items[i] = (struct edge){lasts ? pair->to : pair->from, pair->count};
	}
	edges->items[count].elf_addr = UINT64_MAX;
	return sort_by_key(edges->items, count, sizeof(*edges->items));
}

static void sweep_clear(struct sweep *sweep)
{
	free(sweep->firsts.items);
	free(sweep->lasts.items);
}

/* Returns the sum of those that start at `elf_addr` itself. */
static uint64_t open_ranges(struct sweep *sweep, uint64_t elf_addr)
{
	uint64_t begun = 0;
	for (const struct edge *edge; (edge = sweep->firsts.next)->elf_addr <= elf_addr;
	     sweep->firsts.next++) {
		sweep->open_low += edge->count;
		sweep->open_carries += sweep->open_low < edge->count;
		count_add(&begun, edge->elf_addr == elf_addr ? edge->count : 0);
	}
	return begun;
}

/* Those whose last instruction lies before `elf_addr`. Says whether there were any. */
static bool close_ranges(struct sweep *sweep, uint64_t elf_addr)
{
	const struct edge *first = sweep->lasts.next;
	for (const struct edge *edge; (edge = sweep->lasts.next)->elf_addr < elf_addr;
	     sweep->lasts.next++) {
		sweep->open_carries -= sweep->open_low < edge->count;
		sweep->open_low -= edge->count;
	}
	return sweep->lasts.next > first;
}

struct stretch sweep_next(struct sweep *sweep, uint64_t elf_addr, uint64_t row_end)
{
	struct stretch stretch = {.begun = open_ranges(sweep, elf_addr)};
	close_ranges(sweep, elf_addr);
	stretch.count = sweep->open_carries ? UINT64_MAX : sweep->open_low;

	bool ends_a_range = close_ranges(sweep, elf_addr + 1);
	uint64_t next_edge = MIN(sweep->firsts.next->elf_addr, sweep->lasts.next->elf_addr);
	stretch.size = MIN(next_edge, row_end) - elf_addr;
	if (ends_a_range)
		stretch.size = MIN(stretch.size, INSTRUCTION_SIZE);
	return stretch;
}

int visit_rows(const struct input *input, rows_visitor *visit, void *context,
	       struct symd_error *err)
{
	SCOPED(sweep) sweep = {0};
	if (!list_edges(&sweep.firsts, input, false) || !list_edges(&sweep.lasts, input, true))
		return fail_memory(err, "sorting samples");

	const struct symd_range *ranges = input->functions.items;
	for (size_t first = 0, end = 0; first < input->functions.count; first = end) {
		for (uint64_t size = 0; size < SHARE_SIZE && end < input->functions.count; end++)
			size += ranges[end].end - ranges[end].start;

		struct symd_rows rows;
		int r = symd_list_rows(input->module, ranges + first, end - first, 0, input->result,
				       &rows, err);
		if (r < 0 || (r = visit(context, &sweep, &rows, err)) < 0)
			return r;
	}
	return 0;
}
