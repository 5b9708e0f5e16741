#include "convert/dwarf/reader/claims.h"

#include <dwarf.h>

static bool list_sets(const struct debug_data *data, struct claims *claims)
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
		if (!array_push(&claims->sets, set))
			return false;
	}
	return sort_by_key(claims->sets.items, claims->sets.count, sizeof(struct arange_set));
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

static bool add_listed_ranges(struct claims *claims, uint64_t unit_offset)
{
	for (; claims->next_set < claims->sets.count; claims->next_set++) {
		const struct arange_set *set = &claims->sets.items[claims->next_set];
		if (set->unit_offset > unit_offset)
			break;
		if (set->unit_offset == unit_offset && !add_tuples(*set, &claims->spans))
			return false;
	}
	return true;
}

bool claims_read(struct claims *claims, struct unit_files files, const struct unit_extent *units,
		 size_t count, Dwarf *entries)
{
	span_array *spans = &claims->spans;
	if (!claims->firsts.count && !(list_sets(files.own, claims) && array_reserve(spans, 1) &&
				       array_push(&claims->firsts, 0)))
		return false;

	for (size_t i = claims->firsts.count - 1; i < count; i++) {
		size_t first = spans->count;
		if (!add_listed_ranges(claims, units[i].offset) ||
		    (spans->count == first && !add_root_ranges(files, &units[i], entries, spans)) ||
		    !join_spans(spans, first, i) || !array_push(&claims->firsts, spans->count))
			return false;
	}
	return true;
}

void claims_clear(struct claims *claims)
{
	free(claims->spans.items);
	free(claims->firsts.items);
	free(claims->sets.items);
}
