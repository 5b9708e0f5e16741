#include "convert/dwarf/form.h"

#include <dwarf.h>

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
