#include "convert/dwarf/reader/unit.h"

#include <dwarf.h>

/* A LEB128 after that of DW_FORM_indirect. */
#define MAX_NUMBER_SIZE 20

static uint64_t read_number(struct cursor *c, uint64_t form, const struct encoding *encoding)
{
	switch (form) {
	case DW_FORM_data1:
	case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return cursor_u8(c);
	case DW_FORM_data2:
	case DW_FORM_strx2:
	case DW_FORM_addrx2:
		return cursor_u16(c);
	case DW_FORM_strx3:
	case DW_FORM_addrx3:
		return cursor_uint(c, 3);
	case DW_FORM_data4:
	case DW_FORM_strx4:
	case DW_FORM_addrx4:
	case DW_FORM_ref_sup4:
		return cursor_u32(c);
	case DW_FORM_data8:
	case DW_FORM_ref_sup8:
		return cursor_u64(c);
	case DW_FORM_addr:
		return cursor_uint(c, encoding->address_size);
	case DW_FORM_sec_offset:
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
	case DW_FORM_GNU_ref_alt:
		return cursor_uint(c, encoding->offset_size);
	case DW_FORM_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		return cursor_uleb(c);
	case DW_FORM_sdata:
	case DW_FORM_implicit_const:
		return (uint64_t)cursor_sleb(c);
	case DW_FORM_data16:
		cursor_skip(c, 16);
		return 0;
	case DW_FORM_block:
		cursor_skip(c, cursor_uleb(c));
		return 0;
	default:
		cursor_fail(c);
		return 0;
	}
}

struct value value_read(struct cursor *c, uint64_t form, const struct encoding *encoding)
{
	if (form == DW_FORM_indirect)
		form = cursor_uleb(c);
	if (form == DW_FORM_string)
		return (struct value){.form = DW_FORM_string, .text = cursor_string(c)};
	return (struct value){.form = (uint32_t)form, .number = read_number(c, form, encoding)};
}

bool form_is_address_index(uint32_t form)
{
	return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
	       (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

struct value unit_value(const struct unit *unit, const struct entry_attributes *entry,
			enum attribute attribute)
{
	if (!entry_has(entry, attribute))
		return (struct value){0};

	/* libdw has seen that the value ends within its unit. */
	const Dwarf_Attribute *found = &entry->attributes[attribute];
	if (found->form == DW_FORM_string)
		return (struct value){.form = found->form, .text = (const char *)found->valp};
	struct cursor c =
		cursor_over(bytes_of(found->valp, MAX_NUMBER_SIZE), unit->encoding.big_endian);
	return value_read(&c, found->form, &unit->encoding);
}

static bool read_indexed(const struct unit *unit, struct bytes table, uint64_t index, uint8_t size,
			 uint64_t *ret)
{
	struct cursor c =
		cursor_from(table, MIN(index, table.size) * size, unit->encoding.big_endian);
	*ret = cursor_uint(&c, size);
	return !c.overrun;
}

static const char *find_string(const struct unit *unit, struct value value)
{
	const struct bytes *sections = unit->files.own->sections;
	switch (value.form) {
	case DW_FORM_strp:
		return bytes_string_at(sections[DEBUG_STR], value.number);
	case DW_FORM_line_strp:
		return bytes_string_at(sections[DEBUG_LINE_STR], value.number);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return bytes_string_at(unit->files.shared->sections[DEBUG_STR], value.number);
	case DW_FORM_strx:
	case DW_FORM_strx1:
	case DW_FORM_strx2:
	case DW_FORM_strx3:
	case DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		return read_indexed(unit, unit->string_offsets, value.number,
				    unit->encoding.offset_size, &value.number)
			       ? bytes_string_at(sections[DEBUG_STR], value.number)
			       : NULL;
	default:
		return value.text;
	}
}

const char *unit_string(const struct unit *unit, struct value value)
{
	const char *string = find_string(unit, value);
	return string && *string ? string : NULL;
}

bool unit_indexed_address(const struct unit *unit, uint64_t index, uint64_t *ret)
{
	return read_indexed(unit, unit->addresses, index, unit->encoding.address_size, ret);
}

bool unit_address(const struct unit *unit, struct value value, uint64_t *ret)
{
	*ret = value.number;
	return value.form == DW_FORM_addr ||
	       (form_is_address_index(value.form) && unit_indexed_address(unit, value.number, ret));
}

static struct bytes bytes_from(struct bytes whole, uint64_t offset)
{
	return offset < whole.size ? bytes_of(whole.data + offset, whole.size - offset)
				   : (struct bytes){0};
}

/* A split unit states no bases: its tables start after their headers. DWARF 4 has no headers. */
static uint64_t base_of(const struct unit *unit, enum attribute attribute,
			unsigned header_body_size)
{
	if (entry_has(&unit->root, attribute) || unit->encoding.version < 5)
		return unit_number(unit, &unit->root, attribute);
	return (unit->encoding.offset_size == 8 ? 12 : 4) + header_body_size;
}

int unit_open(struct unit *unit, struct unit_files files, Dwarf_Die *die, struct symd_error *err)
{
	struct encoding *encoding = &unit->encoding;
	*unit = (struct unit){
		.files = files, .die = *die, .encoding.big_endian = files.own->big_endian};
	if (dwarf_cu_info(die->cu, &encoding->version, NULL, NULL, NULL, &unit->dwo_id,
			  &encoding->address_size, &encoding->offset_size) < 0)
		return fail_libdw(err, "its header");
	int r = entry_read(&unit->die, &unit->root, err);
	if (r < 0)
		return r;

	const struct bytes *sections = files.own->sections;
	if (entry_has(&unit->root, AT_DWO_ID))
		unit->dwo_id = unit_number(unit, &unit->root, AT_DWO_ID);
	unit->string_offsets =
		bytes_from(sections[DEBUG_STR_OFFSETS], base_of(unit, AT_STR_OFFSETS_BASE, 4));
	unit->addresses = bytes_from(sections[DEBUG_ADDR], base_of(unit, AT_ADDR_BASE, 4));
	unit->range_lists = sections[encoding->version < 5 ? DEBUG_RANGES : DEBUG_RNGLISTS];
	unit->range_index_base = base_of(unit, AT_RNGLISTS_BASE, 8);
	if (!unit_address(unit, unit_value(unit, &unit->root, AT_LOW_PC), &unit->base_address))
		unit->base_address = 0;
	unit->base_address += unit_number(unit, &unit->root, AT_LOW_PC_OFFSET);
	return 0;
}

void unit_join(struct unit *unit, struct unit *skeleton)
{
	unit->skeleton = skeleton;
	unit->addresses = skeleton->addresses;
	unit->base_address = skeleton->base_address;

	/* DWARF 4, and gcc before 11 in DWARF 5, leave the ranges with the skeleton. */
	if (unit->range_lists.size == 0) {
		uint64_t base = unit_number(skeleton, &skeleton->root, AT_SPLIT_RANGES_BASE);
		unit->range_lists = bytes_from(skeleton->range_lists, base);
		unit->range_index_base = skeleton->range_index_base;
	}
}

/* Codes that elfutils 0.188 has no names for. */
enum {
	LANG_CXX_17 = 0x2a,
	LANG_CXX_20 = 0x2b,
	LANG_C17 = 0x2c,
	LANG_FORTRAN_18 = 0x2d,
	LANG_ADA_2005 = 0x2e,
	LANG_ADA_2012 = 0x2f,
};

enum language unit_language(const struct unit *unit, enum language fallback)
{
	static const uint8_t languages[] = {
		[DW_LANG_C89] = LANGUAGE_C,
		[DW_LANG_C] = LANGUAGE_C,
		[DW_LANG_C99] = LANGUAGE_C,
		[DW_LANG_C11] = LANGUAGE_C,
		[LANG_C17] = LANGUAGE_C,
		[DW_LANG_C_plus_plus] = LANGUAGE_CXX,
		[DW_LANG_C_plus_plus_03] = LANGUAGE_CXX,
		[DW_LANG_C_plus_plus_11] = LANGUAGE_CXX,
		[DW_LANG_C_plus_plus_14] = LANGUAGE_CXX,
		[LANG_CXX_17] = LANGUAGE_CXX,
		[LANG_CXX_20] = LANGUAGE_CXX,
		[DW_LANG_Fortran77] = LANGUAGE_FORTRAN,
		[DW_LANG_Fortran90] = LANGUAGE_FORTRAN,
		[DW_LANG_Fortran95] = LANGUAGE_FORTRAN,
		[DW_LANG_Fortran03] = LANGUAGE_FORTRAN,
		[DW_LANG_Fortran08] = LANGUAGE_FORTRAN,
		[LANG_FORTRAN_18] = LANGUAGE_FORTRAN,
		[DW_LANG_Ada83] = LANGUAGE_ADA,
		[DW_LANG_Ada95] = LANGUAGE_ADA,
		[LANG_ADA_2005] = LANGUAGE_ADA,
		[LANG_ADA_2012] = LANGUAGE_ADA,
	};
	uint64_t code = unit_number(unit, &unit->root, AT_LANGUAGE);
	if (!code)
		return fallback;
	return code < COUNT_OF(languages) ? languages[code] : LANGUAGE_OTHER;
}

void unit_clear(struct unit *unit)
{
	free(unit->line_header.directories.items);
	free(unit->line_header.files.items);
	unit->line_header = (struct line_header){0};
	free(MOVE(unit->outline.items));
	unit->outline.count = unit->outline.capacity = 0;
}
