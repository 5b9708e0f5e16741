#include "convert/dwarf/claims.h"

#include <dwarf.h>

/* One set of .debug_aranges (DWARF 5, 6.1.2). */
struct arange_set {
	uint64_t unit_offset; /* first, as the key */
	struct cursor tuples;
	uint8_t address_size;
};

typedef ARRAY(struct arange_set) arange_sets;

static bool list_sets(const struct debug_data *data, arange_sets *sets)
{
	struct cursor rest = cursor_over(data->sections[DEBUG_ARANGES], data->big_endian);
	while (cursor_left(&rest)) {
		const uint8_t *start = rest.at;
		uint8_t offset_size;
		struct arange_set set = {.tuples = cursor_dwarf_record(&rest, &offset_size)};
		struct cursor *c = &set.tuples;
		uint16_t version = cursor_u16(c);
		set.unit_offset = cursor_uint(c, offset_size);
		set.address_size = cursor_u8(c);
		uint8_t segment_size = cursor_u8(c);
		if (c->overrun || version != 2 || segment_size ||
		    (set.address_size != 4 && set.address_size != 8))
			continue;

		size_t header_size = c->at - start;
		cursor_skip(c, align_up(header_size, 2 * (size_t)set.address_size) - header_size);
		if (!array_push(sets, set))
			return false;
	}
	return sort_by_key(sets->items, sets->count, sizeof(*sets->items));
}

/* A pair of zeros should end the set, but dropped code can leave one in the middle. */
static bool add_tuples(struct arange_set set, span_array *spans)
{
	while (cursor_left(&set.tuples) >= 2 * (size_t)set.address_size) {
		struct span span = {.start = cursor_uint(&set.tuples, set.address_size)};
		span.end = add_saturating(span.start, cursor_uint(&set.tuples, set.address_size));
		if (span.start < span.end && !array_push(spans, span))
			return false;
	}
	return true;
}

static bool add_root_ranges(struct unit_files files, const struct unit_extent *extent,
			    Dwarf *entries, span_array *spans)
{
	struct unit unit;
	Dwarf_Die root;
	if (!extent->root_offset || !dwarf_offdie(entries, extent->root_offset, &root) ||
	    dwarf_tag(&root) == DW_TAG_partial_unit || unit_open(&unit, files, &root, NULL) < 0)
		return true;
	return ranges_read(&unit, &unit.root, 0, spans, NULL) != -ENOMEM;
}

/* Sorts the spans from `first` on, joins those that touch, and gives them to the unit. */
static bool join_spans(span_array *spans, size_t first, size_t unit_index)
{
	if (!sort_by_key(spans->items + first, spans->count - first, sizeof(*spans->items)))
		return false;

	size_t kept = first;
	for (size_t i = first; i < spans->count; i++) {
		struct span span = spans->items[i];
		span.value = unit_index;
		if (kept > first && span.start <= spans->items[kept - 1].end)
			spans->items[kept - 1].end = MAX(spans->items[kept - 1].end, span.end);
		else
			spans->items[kept++] = span;
	}
	spans->count = kept;
	return true;
}

bool claims_read(struct claims *claims, struct unit_files files, const unit_list *units,
		 Dwarf *entries)
{
	AUTO_FREE arange_sets sets = {0};
	span_array *spans = &claims->spans;
	claims->firsts = calloc(units->count + 1, sizeof(*claims->firsts));
	bool ok = claims->firsts && array_reserve(spans, 1) && list_sets(files.own, &sets);

	for (size_t i = 0, set = 0; ok && i < units->count; i++) {
		const struct unit_extent *extent = &units->items[i];
		for (; ok && set < sets.count && sets.items[set].unit_offset <= extent->offset;
		     set++)
			if (sets.items[set].unit_offset == extent->offset)
				ok = add_tuples(sets.items[set], spans);
		if (ok && spans->count == claims->firsts[i])
			ok = add_root_ranges(files, extent, entries, spans);
		ok = ok && join_spans(spans, claims->firsts[i], i);
		claims->firsts[i + 1] = spans->count;
	}
	return ok;
}

void claims_clear(struct claims *claims)
{
	free(claims->spans.items);
	free(claims->firsts);
}
