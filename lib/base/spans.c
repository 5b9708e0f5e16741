/* No library that symd links resolves overlaps by rank. */
#include "base/spans.h"

/* The spans that have begun, the winner on top. One that has ended leaves when it surfaces. */
typedef ARRAY(const struct span *) span_heap;

static bool outranks(const struct span *a, const struct span *b)
{
	return a->rank != b->rank ? a->rank > b->rank : a > b;
}

static bool heap_push(span_heap *heap, const struct span *span)
{
	if (!array_reserve(heap, 1))
		return false;

	size_t i = heap->count++;
	for (; i > 0 && outranks(span, heap->items[(i - 1) / 2]); i = (i - 1) / 2)
		heap->items[i] = heap->items[(i - 1) / 2];
	heap->items[i] = span;
	return true;
}

static void heap_pop(span_heap *heap)
{
	const struct span *last = heap->items[--heap->count];
	size_t i = 0;
	for (size_t child = 1; child < heap->count; i = child, child = 2 * i + 1) {
		if (child + 1 < heap->count && outranks(heap->items[child + 1], heap->items[child]))
			child++;
		if (outranks(last, heap->items[child]))
			break;
		heap->items[i] = heap->items[child];
	}
	heap->items[i] = last;
}

bool spans_flatten(span_array *spans, span_array *flat)
{
	flat->count = 0;
	if (!sort_by_key(spans->items, spans->count, sizeof(*spans->items)))
		return false;

	AUTO_FREE span_heap open = {0};
	const struct span *shown = NULL;
	size_t next = 0;
	uint64_t at = 0;
	for (;;) {
		/* First, or each of a row of touching spans would bury the one before. */
		while (open.count && open.items[0]->end <= at)
			heap_pop(&open);
		if (!open.count && next == spans->count)
			return true;
		if (!open.count)
			at = spans->items[next].start;
		while (next < spans->count && spans->items[next].start == at)
			if (!heap_push(&open, &spans->items[next++]))
				return false;

		const struct span *top = open.items[0];
		if (top->end <= at)
			continue;

		uint64_t end =
			next < spans->count ? MIN(top->end, spans->items[next].start) : top->end;
		if (top == shown)
			array_last(flat)->end = end;
		else if (!array_push(flat, (struct span){at, end, top->rank, top->value}))
			return false;
		shown = top;
		at = end;
	}
}
