#include "convert/dwarf/reader/data.h"

#include <dwarf.h>

#include "base/cursor.h"

/* That of DWARF 4, which is the shortest. */
#define MIN_HEADER_SIZE 11
#define MAX_HEADER_SIZE 40

static bool read_header(const struct debug_data *data, uint64_t offset, struct unit_extent *ret)
{
	struct bytes info = data->sections[DEBUG_INFO];
	struct cursor rest = cursor_from(info, offset, data->big_endian);

	uint8_t offset_size;
	struct cursor c = cursor_dwarf_record(&rest, &offset_size);
	uint16_t version = cursor_u16(&c);
	uint8_t type = version >= 5 ? cursor_u8(&c) : DW_UT_compile;
	uint8_t address_size = version >= 5 ? cursor_u8(&c) : 0;
	uint64_t abbreviations = cursor_uint(&c, offset_size);
	if (version < 5)
		address_size = cursor_u8(&c);
	if (type != DW_UT_compile && type != DW_UT_partial)
		cursor_skip(&c,
			    type == DW_UT_type || type == DW_UT_split_type ? 8 + offset_size : 8);

	if (c.overrun || version < 2 || version > 5 || type < DW_UT_compile ||
	    type > DW_UT_split_type || (address_size != 4 && address_size != 8) ||
	    abbreviations >= data->sections[DEBUG_ABBREV].size)
		return false;
	*ret = (struct unit_extent){offset, rest.at - info.data - offset, c.at - info.data};
	return true;
}

static bool is_padding(struct bytes info, uint64_t offset)
{
	while (offset < info.size && info.data[offset] == 0)
		offset++;
	return offset == info.size;
}

/* Stray bytes may look like one header, but hardly like one that leads to another. */
static uint64_t find_sound_unit(const struct debug_data *data, uint64_t offset)
{
	size_t size = data->sections[DEBUG_INFO].size;
	for (struct unit_extent unit, next; offset < size; offset++)
		if (read_header(data, offset, &unit) &&
		    (offset + unit.size == size || read_header(data, offset + unit.size, &next)))
			return offset;
	return size;
}

static void bridge(struct debug_data *data, const struct unit_extent *gap)
{
	uint32_t length = (uint32_t)(gap->size - 4);
	uint8_t header[MIN_HEADER_SIZE] = {[MIN_HEADER_SIZE - 1] = 8};
	header[data->big_endian ? 5 : 4] = 4;
	length = data->big_endian ? bswap_32(length) : length;
	memcpy(header, &length, sizeof(length));
	if (gap->size >= sizeof(header))
		memcpy((uint8_t *)data->sections[DEBUG_INFO].data + gap->offset, header,
		       sizeof(header));
}

/* There is no header at `offset`. Either it is damaged, or the length before it was. */
static struct unit_extent find_damage(const struct debug_data *data, uint64_t offset,
				      unit_list *units)
{
	uint64_t from =
		units->count ? array_last(units)->offset + MIN_HEADER_SIZE : MIN_HEADER_SIZE;
	uint64_t next = find_sound_unit(data, from);
	if (units->count && next < offset + MIN_HEADER_SIZE)
		offset = units->items[--units->count].offset;
	return (struct unit_extent){.offset = offset, .size = next - offset};
}

static uint64_t end_of_list(const unit_list *units)
{
	return units->count ? array_last(units)->offset + array_last(units)->size : 0;
}

bool unit_list_read(struct debug_data *data, unit_list *units)
{
	struct bytes info = data->sections[DEBUG_INFO];
	for (uint64_t offset = end_of_list(units); !is_padding(info, offset);) {
		struct unit_extent unit;
		if (!read_header(data, offset, &unit)) {
			unit = find_damage(data, offset, units);
			bridge(data, &unit);
		}
		if (!array_push(units, unit))
			return false;
		offset = unit.offset + unit.size;
	}
	return true;
}

bool unit_list_await(const struct debug_data *data, unit_list *units)
{
	uint64_t offset = end_of_list(units);
	struct unit_extent unit;
	return section_stream_wait(data->stream, offset + MAX_HEADER_SIZE) &&
	       read_header(data, offset, &unit) &&
	       section_stream_wait(data->stream, offset + unit.size) && array_push(units, unit);
}

static bool may_refer_to_other_unit(uint64_t form)
{
	return form == DW_FORM_ref_addr || form == DW_FORM_ref_sig8 || form == DW_FORM_indirect;
}

bool units_are_independent(const struct debug_data *data)
{
	struct cursor c = cursor_over(data->sections[DEBUG_ABBREV], data->big_endian);
	while (cursor_left(&c)) {
		if (cursor_uleb(&c) == 0) /* the code; 0 ends a unit's table */
			continue;
		cursor_uleb(&c); /* the tag */
		cursor_u8(&c);   /* whether it has children */
		for (uint64_t name = 1, form = 0; name || form;) {
			name = cursor_uleb(&c);
			form = cursor_uleb(&c);
			if (form == DW_FORM_implicit_const)
				cursor_sleb(&c);
			if (may_refer_to_other_unit(form))
				return false;
		}
	}
	return !c.overrun;
}
