#include "convert/dwarf/reader/entry.h"

#include <dwarf.h>

#include "convert/dwarf/reader/address_offsets.h"

/* DW_AT_GNU_discriminator, which elfutils 0.188 has no name for. */
#define AT_CODE_GNU_DISCRIMINATOR 0x2136

int entry_reader_open(struct entry_reader *reader, const struct debug_data *data,
		      struct symd_error *err)
{
	if (data->sections[DEBUG_INFO].size == 0)
		return 0;
	reader->elf = elf_memory((char *)data->memory.data, data->memory.size);
	reader->dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL);
	return reader->dwarf ? 0 : fail_memory(err, "starting libdw");
}

void entry_reader_clear(struct entry_reader *reader)
{
	dwarf_end(reader->dwarf);
	elf_end(reader->elf);
	*reader = (struct entry_reader){0};
}

static enum attribute classify_extension(unsigned code)
{
	switch (code) {
	case DW_AT_MIPS_linkage_name:
		return AT_LINKAGE_NAME;
	case AT_CODE_GNU_DISCRIMINATOR:
		return AT_DISCRIMINATOR;
	case DW_AT_GNU_addr_base:
		return AT_ADDR_BASE;
	case DW_AT_GNU_ranges_base:
		return AT_SPLIT_RANGES_BASE;
	case DW_AT_GNU_dwo_name:
		return AT_DWO_NAME;
	case DW_AT_GNU_dwo_id:
		return AT_DWO_ID;
	default:
		return AT_OTHER;
	}
}

static int keep_attribute(Dwarf_Attribute *attribute, void *context)
{
	static const uint8_t standard[] = {
		[DW_AT_name] = AT_NAME,
		[DW_AT_linkage_name] = AT_LINKAGE_NAME,
		[DW_AT_abstract_origin] = AT_ORIGIN,
		[DW_AT_specification] = AT_SPECIFICATION,
		[DW_AT_decl_file] = AT_DECL_FILE,
		[DW_AT_decl_line] = AT_DECL_LINE,
		[DW_AT_low_pc] = AT_LOW_PC,
		[AT_CODE_LOW_PC_OFFSET] = AT_LOW_PC_OFFSET,
		[DW_AT_high_pc] = AT_HIGH_PC,
		[DW_AT_ranges] = AT_RANGES,
		[DW_AT_call_file] = AT_CALL_FILE,
		[DW_AT_call_line] = AT_CALL_LINE,
		[DW_AT_call_column] = AT_CALL_COLUMN,
		[DW_AT_language] = AT_LANGUAGE,
		[DW_AT_producer] = AT_PRODUCER,
		[DW_AT_comp_dir] = AT_DIRECTORY,
		[DW_AT_stmt_list] = AT_LINE_PROGRAM,
		[DW_AT_addr_base] = AT_ADDR_BASE,
		[DW_AT_str_offsets_base] = AT_STR_OFFSETS_BASE,
		[DW_AT_rnglists_base] = AT_RNGLISTS_BASE,
		[DW_AT_dwo_name] = AT_DWO_NAME,
		[DW_AT_call_return_pc] = AT_LOW_PC,
		[DW_AT_call_origin] = AT_ORIGIN,
		[DW_AT_call_pc] = AT_CALL_PC,
	};
	struct entry_attributes *entry = context;
	unsigned code = attribute->code;
	enum attribute slot = code < COUNT_OF(standard) ? standard[code] : classify_extension(code);
	if (slot == AT_OTHER)
		return DWARF_CB_OK;

	/* libdw has only just stored these one by one, so a wider load would stall. */
	const volatile Dwarf_Attribute *fresh = attribute;
	entry->attributes[slot] = (Dwarf_Attribute){code, fresh->form, fresh->valp, fresh->cu};
	entry->present |= 1U << slot;
	return DWARF_CB_OK;
}

int entry_read(Dwarf_Die *die, struct entry_attributes *ret, struct symd_error *err)
{
	ret->present = 0;
	return dwarf_getattrs(die, keep_attribute, ret, 0) == 1 ? 0 : fail_libdw(err, "an entry");
}
