#include "convert/dwarf/reader/address_offsets.h"

#include <dwarf.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/hash.h"

#define FORM_ADDRX_OFFSET 0x2001
#define FORM_ADDRX_OFFSET_BYTES "\x81\x40"
/* For the offsets of other attributes, which nothing reads. DWARF leaves this code unused too. */
#define AT_CODE_OTHER_OFFSET 0x0e

struct abbreviation_copy {
	struct buffer bytes;
	struct int_map offsets; /* of each table: from the old plus 1 to the new */
};

static void abbreviation_copy_clear(struct abbreviation_copy *copy)
{
	buffer_clear(&copy->bytes);
	int_map_clear(&copy->offsets);
}

/* Copies what follows an abbreviation's code. */
static void copy_abbreviation(struct cursor *c, const uint8_t *from, struct buffer *out)
{
	cursor_uleb(c); /* the tag */
	cursor_u8(c);   /* whether it has children */
	for (uint64_t name = 1, form = 0; name || form;) {
		name = cursor_uleb(c);
		const uint8_t *form_start = c->at;
		form = cursor_uleb(c);
		if (form == DW_FORM_implicit_const)
			cursor_sleb(c);
		if (form != FORM_ADDRX_OFFSET)
			continue;

		bool is_read = name == DW_AT_low_pc || name == DW_AT_call_return_pc ||
			       name == DW_AT_call_pc;
		uint8_t second = is_read ? AT_CODE_LOW_PC_OFFSET : AT_CODE_OTHER_OFFSET;
		buffer_append(out, from, form_start - from);
		buffer_append(out, (uint8_t[]){DW_FORM_addrx, second, DW_FORM_data4}, 3);
		from = c->at;
	}
	buffer_append(out, from, c->at - from);
}

static bool copy_tables(struct bytes tables, struct abbreviation_copy *copy)
{
	bool starts_table = true;
	for (struct cursor c = cursor_over(tables, false); cursor_left(&c);) {
		const uint8_t *start = c.at;
		if (starts_table) {
			uint64_t *offset = int_map_at(&copy->offsets, start - tables.data + 1);
			if (!offset)
				return false;
			*offset = copy->bytes.size;
		}
		starts_table = cursor_uleb(&c) == 0;
		if (starts_table)
			buffer_append(&copy->bytes, start, c.at - start);
		else
			copy_abbreviation(&c, start, &copy->bytes);
	}
	return !copy->bytes.failed;
}

/* A unit whose table is unknown is left with none, and so counts as damaged. */
static void repoint_units(struct bytes units, bool big_endian, const struct int_map *offsets)
{
	struct cursor rest = cursor_over(units, big_endian);
	while (cursor_left(&rest)) {
		uint8_t size;
		struct cursor c = cursor_dwarf_record(&rest, &size);
		cursor_skip(&c, cursor_u16(&c) >= 5 ? 2 : 0);
		uint8_t *field = (uint8_t *)c.at;
		uint64_t old = cursor_uint(&c, size);
		uint64_t moved = old < UINT64_MAX ? int_map_get(offsets, old + 1) : 0;
		if (old && !moved)
			moved = UINT64_MAX;
		for (size_t i = 0; i < size && !c.overrun; i++)
			field[big_endian ? size - 1 - i : i] = (uint8_t)(moved >> 8 * i);
	}
}

/* Its first byte is rare, so this is several times as fast as memmem(). */
static bool may_have_form(struct bytes tables)
{
	const uint8_t *form = (const uint8_t *)FORM_ADDRX_OFFSET_BYTES;
	for (size_t i = 0; i + 1 < tables.size;) {
		const uint8_t *found = memchr(tables.data + i, form[0], tables.size - 1 - i);
		if (!found || found[1] == form[1])
			return found != NULL;
		i = found + 1 - tables.data;
	}
	return false;
}

int address_offsets_split(struct bytes *tables, struct bytes units, bool big_endian,
			  struct section_stream *stream)
{
	if (!may_have_form(*tables))
		return 0;

	SCOPED(abbreviation_copy) copy = {0};
	if (!copy_tables(*tables, &copy))
		return -ENOMEM;
	if (copy.bytes.size <= tables->size || copy.bytes.size > address_offsets_room(tables->size))
		return 0;

	if (stream)
		section_stream_wait(stream, units.size);
	repoint_units(units, big_endian, &copy.offsets);
	memcpy((uint8_t *)tables->data, copy.bytes.data, copy.bytes.size);
	tables->size = copy.bytes.size;
	return 1;
}
