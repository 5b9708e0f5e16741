/* The addresses that an entry covers (DWARF 5, 2.17). */
#include "convert/dwarf/reader/unit.h"

#include <dwarf.h>

struct range_list {
	const struct unit *unit;
	struct cursor c;
	uint64_t base;
	struct span range;
};

static uint64_t read_address(struct range_list *list)
{
	return cursor_uint(&list->c, list->unit->encoding.address_size);
}

static uint64_t read_address_index(struct range_list *list)
{
	uint64_t address;
	if (!unit_indexed_address(list->unit, cursor_uleb(&list->c), &address))
		cursor_fail(&list->c);
	return address;
}

/* These two read one entry of a list, which may leave the range empty. False at the end. */

static bool next_in_ranges(struct range_list *list)
{
	uint64_t start = read_address(list);
	uint64_t end = read_address(list);
	if (start == UINT64_MAX >> (64 - 8 * list->unit->encoding.address_size)) {
		list->base = end;
	} else {
		list->range.start = add_saturating(list->base, start);
		list->range.end = add_saturating(list->base, end);
	}
	return start || end;
}

static bool next_in_rnglists(struct range_list *list)
{
	struct span *range = &list->range;
	uint8_t kind = cursor_u8(&list->c);
	switch (kind) {
	case DW_RLE_offset_pair:
		range->start = add_saturating(list->base, cursor_uleb(&list->c));
		range->end = add_saturating(list->base, cursor_uleb(&list->c));
		return true;
	case DW_RLE_base_address:
	case DW_RLE_base_addressx:
		list->base =
			kind == DW_RLE_base_address ? read_address(list) : read_address_index(list);
		return true;
	case DW_RLE_start_length:
	case DW_RLE_startx_length:
		range->start =
			kind == DW_RLE_start_length ? read_address(list) : read_address_index(list);
		range->end = add_saturating(range->start, cursor_uleb(&list->c));
		return true;
	case DW_RLE_start_end:
		range->start = read_address(list);
		range->end = read_address(list);
		return true;
	case DW_RLE_startx_endx:
		range->start = read_address_index(list);
		range->end = read_address_index(list);
		return true;
	case DW_RLE_end_of_list:
		return false;
	default:
		cursor_fail(&list->c);
		return false;
	}
}

static struct cursor find_list(const struct unit *unit, struct value where)
{
	bool is_index = where.form == DW_FORM_rnglistx;
	struct cursor c =
		cursor_from(unit->range_lists, is_index ? unit->range_index_base : where.number,
			    unit->encoding.big_endian);
	if (!is_index)
		return c;

	struct cursor offsets = c;
	cursor_skip(&offsets, MIN(where.number, UINT32_MAX) * unit->encoding.offset_size);
	cursor_skip(&c, cursor_uint(&offsets, unit->encoding.offset_size));
	return offsets.overrun ? offsets : c;
}

static int read_list(const struct unit *unit, struct value where, uint64_t value, span_array *out,
		     struct symd_error *err)
{
	struct range_list list = {
		.unit = unit,
		.c = find_list(unit, where),
		.base = unit->base_address,
		.range = {.rank = value, .value = value},
	};
	while (unit->encoding.version < 5 ? next_in_ranges(&list) : next_in_rnglists(&list)) {
		if (list.range.start < list.range.end && !array_push(out, list.range))
			return fail_memory(err, "reading address ranges");
		list.range.end = 0;
	}
	return list.c.overrun ? fail(err, EBADMSG, "a range list is damaged or missing") : 0;
}

int ranges_read(const struct unit *unit, const struct entry_attributes *entry, uint64_t value,
		span_array *out, struct symd_error *err)
{
	if (entry_has(entry, AT_RANGES))
		return read_list(unit, unit_value(unit, entry, AT_RANGES), value, out, err);
	if (!entry_has(entry, AT_LOW_PC) || !entry_has(entry, AT_HIGH_PC))
		return 0;

	struct span range = {.rank = value, .value = value};
	struct value high = unit_value(unit, entry, AT_HIGH_PC);
	bool is_length = high.form != DW_FORM_addr && !form_is_address_index(high.form);
	if (!unit_address(unit, unit_value(unit, entry, AT_LOW_PC), &range.start) ||
	    (!is_length && !unit_address(unit, high, &range.end)))
		return fail(err, EBADMSG, "an entry's address is damaged or missing");
	range.start = add_saturating(range.start, unit_number(unit, entry, AT_LOW_PC_OFFSET));
	if (is_length)
		range.end = add_saturating(range.start, high.number);
	if (range.start < range.end && !array_push(out, range))
		return fail_memory(err, "reading address ranges");
	return 0;
}
