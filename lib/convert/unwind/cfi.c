#include "convert/unwind/cfi.h"

#include <dwarf.h>

/* Every FDE reads its CIE again, so a long one would make the work quadratic. */
#define MAX_CIE_SIZE (4 * KIB)

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70

static uint64_t wrap(uint64_t value, unsigned address_size)
{
	return address_size == 4 ? (uint32_t)value : value;
}

static uint64_t read_number(struct cursor *c, uint8_t encoding, unsigned address_size)
{
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_signed:
		return cursor_uint(c, address_size);
	case DW_EH_PE_uleb128:
		return cursor_uleb(c);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb(c);
	case DW_EH_PE_udata2:
		return cursor_u16(c);
	case DW_EH_PE_sdata2:
		return (uint64_t)(int16_t)cursor_u16(c);
	case DW_EH_PE_udata4:
		return cursor_u32(c);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)cursor_u32(c);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(c);
	default:
		cursor_fail(c);
		return 0;
	}
}

static uint64_t read_pointer(const struct cfi_section *section, struct cursor *c, uint8_t encoding,
			     unsigned address_size)
{
	uint64_t here = section->elf_addr + (uint64_t)(c->at - section->bytes.data);
	uint64_t base = 0;
	switch (encoding & (ENCODING_BASE | DW_EH_PE_indirect)) {
	case DW_EH_PE_absptr:
		break;
	case DW_EH_PE_pcrel:
		base = here;
		break;
	case DW_EH_PE_aligned:
		cursor_skip(c, align_up(here, address_size) - here);
		break;
	default:
		cursor_fail(c);
	}
	return wrap(base + read_number(c, encoding, address_size), address_size);
}

uint64_t cfi_read_address(const struct cfi_section *section, const struct cfi_fde *fde,
			  struct cursor *c)
{
	return read_pointer(section, c, fde->address_encoding, fde->address_size);
}

struct cfi_record {
	struct cursor body; /* past the id */
	uint64_t end;
	uint64_t cie_offset;
	bool is_fde;
};

/* False if the record does not lie within the section. */
static bool open_record(const struct cfi_section *section, uint64_t offset, struct cfi_record *ret)
{
	struct cursor c = cursor_from(section->bytes, offset, section->target.big_endian);
	uint8_t offset_size;
	*ret = (struct cfi_record){.body = cursor_dwarf_record(&c, &offset_size)};
	ret->end = section->bytes.size - cursor_left(&c);
	if (cursor_left(&ret->body) == 0)
		return !c.overrun;

	if (section->source == SYMD_FROM_EH_FRAME) {
		uint64_t id_offset = ret->end - cursor_left(&ret->body);
		uint32_t distance = cursor_u32(&ret->body);
		ret->is_fde = distance != 0;
		ret->cie_offset = id_offset - distance;
	} else {
		ret->cie_offset = cursor_uint(&ret->body, offset_size);
		ret->is_fde = ret->cie_offset != wrap(UINT64_MAX, offset_size);
	}
	return true;
}

static int read_augmentation(const struct cfi_section *section, const char *letters,
			     struct cursor *c, struct cfi_fde *fde, struct symd_error *err)
{
	struct cursor data = cursor_over((struct bytes){0}, false);
	fde->has_augmentation_data = *letters == 'z';
	if (fde->has_augmentation_data)
		data = cursor_slice(c, cursor_uleb(c));

	for (const char *at = letters + fde->has_augmentation_data; *at; at++) {
		if (*at == 'R') {
			fde->address_encoding = cursor_u8(&data);
		} else if (*at == 'L') {
			cursor_skip(&data, 1);
		} else if (*at == 'P') {
			/* Only the personality routine's size matters here. */
			uint8_t encoding = cursor_u8(&data);
			if (encoding != DW_EH_PE_aligned)
				encoding &= ENCODING_FORMAT;
			read_pointer(section, &data, encoding, fde->address_size);
		} else if (*at == 'S') {
			fde->is_signal_frame = true;
		} else if (*at != 'B' && *at != 'G') { /* AArch64's second key; tagged stacks */
			return fail(err, EBADMSG, "its CIE has the unknown augmentation \"%.16s\"",
				    letters);
		}
	}
	return data.overrun ? fail(err, EBADMSG, "its CIE's augmentation data is malformed") : 0;
}

static int read_cie(const struct cfi_section *section, uint64_t offset, struct cfi_fde *fde,
		    struct symd_error *err)
{
	struct cfi_record record;
	struct cursor *c = &record.body;
	if (!open_record(section, offset, &record) || record.is_fde || cursor_left(c) == 0)
		return fail(err, EBADMSG, "it points to no CIE");
	if (cursor_left(c) > MAX_CIE_SIZE)
		return fail(err, EBADMSG, "its CIE has over %zu bytes", MAX_CIE_SIZE);

	uint8_t version = cursor_u8(c);
	if (version != 1 && version != 3 && version != 4)
		return fail(err, EBADMSG, "its CIE has the unknown version %u", version);
	const char *augmentation = cursor_string(c);
	fde->address_size = version == 4 ? cursor_u8(c) : (uint8_t)section->target.address_size;
	uint8_t segment_size = version == 4 ? cursor_u8(c) : 0;
	fde->code_alignment = cursor_uleb(c);
	fde->data_alignment = cursor_sleb(c);
	uint64_t return_column = version == 1 ? cursor_u8(c) : cursor_uleb(c);
	fde->return_column = (uint16_t)return_column;
	if (c->overrun || segment_size || return_column > UINT16_MAX ||
	    (fde->address_size != 4 && fde->address_size != 8))
		return fail(err, EBADMSG, "its CIE is malformed");

	int r = read_augmentation(section, augmentation, c, fde, err);
	fde->initial_instructions = *c;
	return r;
}

int cfi_read_record(const struct cfi_section *section, uint64_t *offset, struct cfi_fde *ret,
		    struct symd_error *err)
{
	struct cfi_record record;
	bool whole = open_record(section, *offset, &record);
	*offset = record.end;
	if (!whole)
		return fail(err, EBADMSG, "it runs past the end of the section");
	if (!record.is_fde)
		return 0;

	*ret = (struct cfi_fde){.address_encoding = DW_EH_PE_absptr};
	int r = read_cie(section, record.cie_offset, ret, err);
	if (r < 0)
		return r;

	struct cursor *c = &record.body;
	ret->start = cfi_read_address(section, ret, c);
	uint64_t size = read_number(c, ret->address_encoding, ret->address_size);
	ret->end = add_saturating(ret->start, wrap(size, ret->address_size));
	if (ret->has_augmentation_data)
		cursor_skip(c, cursor_uleb(c));
	ret->instructions = *c;
	return c->overrun ? fail(err, EBADMSG, "its addresses cannot be decoded") : 1;
}

/* Nothing says where .eh_frame ends, and not every linker adds a terminator; but the header's
 * search table, at `c`, lists every FDE. */
static size_t measure_eh_frame(const struct cfi_section *section, uint64_t header_addr,
			       struct cursor *c, uint64_t fde_count)
{
	uint64_t offset = 0;
	for (uint64_t i = 0; i < fde_count && !c->overrun; i++) {
		cursor_skip(c, 4);
		uint64_t fde_addr = header_addr + (uint64_t)(int32_t)cursor_u32(c);
		offset = MAX(offset, fde_addr - section->elf_addr);
	}

	struct cfi_record record;
	if (fde_count && !c->overrun && open_record(section, offset, &record))
		return record.end;
	for (offset = 0; open_record(section, offset, &record) && cursor_left(&record.body);)
		offset = record.end;
	return offset;
}

static bool find_through_header(const struct image *binary, struct cfi_section *ret)
{
	const GElf_Phdr *segment = image_find_segment(binary, PT_GNU_EH_FRAME);
	if (!segment)
		return false;

	struct cfi_section header = {.bytes = image_loaded_at(binary, segment->p_vaddr),
				     .elf_addr = segment->p_vaddr};
	struct cursor c = cursor_over(header.bytes, binary->big_endian);
	uint8_t version = cursor_u8(&c);
	uint8_t pointer_encoding = cursor_u8(&c);
	uint8_t count_encoding = cursor_u8(&c);
	bool has_table = cursor_u8(&c) == (DW_EH_PE_datarel | DW_EH_PE_sdata4);
	if (version != 1)
		return false;
	ret->elf_addr = read_pointer(&header, &c, pointer_encoding, binary->address_size);
	if (c.overrun)
		return false;

	uint64_t fde_count = has_table ? read_number(&c, count_encoding, binary->address_size) : 0;
	ret->bytes = image_loaded_at(binary, ret->elf_addr);
	ret->bytes.size = measure_eh_frame(ret, header.elf_addr, &c, fde_count);
	return ret->bytes.size > 0;
}

bool cfi_find_eh_frame(const struct image *binary, struct cfi_section *ret)
{
	const struct image_section *section = image_find_section(binary, ".eh_frame");
	ret->source = SYMD_FROM_EH_FRAME;
	if (!section)
		return find_through_header(binary, ret);
	ret->bytes = section->stored;
	ret->elf_addr = section->header.sh_addr;
	return true;
}
