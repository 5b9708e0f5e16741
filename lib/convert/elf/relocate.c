/* Relocations: reading them, and applying those of a relocatable file to its tables. */
#include "convert/elf/section.h"

/* The RISC-V psABI's, which glibc 2.36 does not have yet. */
#define RISCV_SET_ULEB128 60
#define RISCV_SUB_ULEB128 61

#define WIDTH_ULEB 0

enum operation {
	SET,
	SET_RELATIVE,
	ADD,
	SUBTRACT,
	IGNORE
};

/* RISC-V's linker shortens code, so there even a distance within a function is a relocation. */
static const struct relocation_type {
	uint16_t machine;
	uint16_t type;
	uint8_t bits;
	uint8_t operation;
} types[] = {
	{EM_X86_64, R_X86_64_32, 32, SET},
	{EM_X86_64, R_X86_64_64, 64, SET},
	{EM_X86_64, R_X86_64_32S, 32, SET},
	{EM_X86_64, R_X86_64_PC32, 32, SET_RELATIVE},
	{EM_X86_64, R_X86_64_PC64, 64, SET_RELATIVE},
	{EM_386, R_386_32, 32, SET},
	{EM_386, R_386_PC32, 32, SET_RELATIVE},
	{EM_AARCH64, R_AARCH64_ABS32, 32, SET},
	{EM_AARCH64, R_AARCH64_ABS64, 64, SET},
	{EM_AARCH64, R_AARCH64_PREL32, 32, SET_RELATIVE},
	{EM_AARCH64, R_AARCH64_PREL64, 64, SET_RELATIVE},
	{EM_ARM, R_ARM_ABS32, 32, SET},
	{EM_ARM, R_ARM_REL32, 32, SET_RELATIVE},
	{EM_PPC, R_PPC_ADDR32, 32, SET},
	{EM_PPC, R_PPC_REL32, 32, SET_RELATIVE},
	{EM_PPC64, R_PPC64_ADDR32, 32, SET},
	{EM_PPC64, R_PPC64_ADDR64, 64, SET},
	{EM_PPC64, R_PPC64_REL32, 32, SET_RELATIVE},
	{EM_PPC64, R_PPC64_REL64, 64, SET_RELATIVE},
	{EM_PPC64, R_PPC64_TOC, 64, IGNORE},
	{EM_S390, R_390_32, 32, SET},
	{EM_S390, R_390_64, 64, SET},
	{EM_S390, R_390_PC32, 32, SET_RELATIVE},
	{EM_RISCV, R_RISCV_32, 32, SET},
	{EM_RISCV, R_RISCV_64, 64, SET},
	{EM_RISCV, R_RISCV_32_PCREL, 32, SET_RELATIVE},
	{EM_RISCV, R_RISCV_SET6, 6, SET},
	{EM_RISCV, R_RISCV_SET8, 8, SET},
	{EM_RISCV, R_RISCV_SET16, 16, SET},
	{EM_RISCV, R_RISCV_SET32, 32, SET},
	{EM_RISCV, RISCV_SET_ULEB128, WIDTH_ULEB, SET},
	{EM_RISCV, R_RISCV_ADD8, 8, ADD},
	{EM_RISCV, R_RISCV_ADD16, 16, ADD},
	{EM_RISCV, R_RISCV_ADD32, 32, ADD},
	{EM_RISCV, R_RISCV_ADD64, 64, ADD},
	{EM_RISCV, R_RISCV_SUB6, 6, SUBTRACT},
	{EM_RISCV, R_RISCV_SUB8, 8, SUBTRACT},
	{EM_RISCV, R_RISCV_SUB16, 16, SUBTRACT},
	{EM_RISCV, R_RISCV_SUB32, 32, SUBTRACT},
	{EM_RISCV, R_RISCV_SUB64, 64, SUBTRACT},
	{EM_RISCV, RISCV_SUB_ULEB128, WIDTH_ULEB, SUBTRACT},
	{EM_RISCV, R_RISCV_RELAX, 8, IGNORE},
};

static const struct relocation_type *find_type(uint16_t machine, uint32_t type)
{
	for (size_t i = 0; i < COUNT_OF(types); i++)
		if (types[i].machine == machine && types[i].type == type)
			return &types[i];
	return NULL;
}

bool relocation_next(const struct image *image, const struct image_section *section,
		     struct cursor *c, struct relocation *ret)
{
	ret->offset = cursor_uint(c, image->address_size);
	uint64_t info = cursor_uint(c, image->address_size);
	ret->addend = section->header.sh_type == SHT_RELA ? cursor_uint(c, image->address_size) : 0;
	ret->type = (uint32_t)(image->address_size == 8 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
	ret->symbol = (uint32_t)(image->address_size == 8 ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
	return !c->overrun;
}

/* A SHT_CREL section starts with a count and flags. Each entry then has the differences from the
 * one before, of the fields that differ. */
enum {
	CREL_SHIFT = 3,
	CREL_HAS_ADDENDS = 4,
	CREL_COUNT_SHIFT = 3,
	CREL_NEW_SYMBOL = 1,
	CREL_NEW_TYPE = 2,
	CREL_NEW_ADDEND = 4,
};

struct relocation_reader {
	const struct image *image;
	const struct image_section *section;
	struct cursor c;
	bool has_addends;
	uint64_t compact_left;
	unsigned offset_shift;
	struct relocation entry;
};

static struct relocation_reader relocation_reader_start(const struct image *image,
							const struct image_section *section)
{
	struct relocation_reader reader = {
		.image = image,
		.section = section,
		.c = cursor_over(section->stored, image->big_endian),
		.has_addends = section->header.sh_type == SHT_RELA,
	};
	if (section->header.sh_type == SECTION_TYPE_CREL) {
		uint64_t header = cursor_uleb(&reader.c);
		reader.has_addends = header & CREL_HAS_ADDENDS;
		reader.compact_left = header >> CREL_COUNT_SHIFT;
		reader.offset_shift = header & CREL_SHIFT;
	}
	return reader;
}

static bool next_compact(struct relocation_reader *reader)
{
	struct cursor *c = &reader->c;
	struct relocation *entry = &reader->entry;
	if (reader->compact_left == 0)
		return false;

	/* The flags and the offset's difference are one number, which may have 67 bits. */
	unsigned flag_bits = reader->has_addends ? 3 : 2;
	uint8_t first = cursor_u8(c);
	uint64_t distance = (first & 0x7fU) >> flag_bits;
	if (first & 0x80)
		distance += cursor_uleb(c) << (7 - flag_bits);
	entry->offset += distance << reader->offset_shift;
	if (reader->image->address_size == 4)
		entry->offset = (uint32_t)entry->offset;

	if (first & CREL_NEW_SYMBOL)
		entry->symbol += (uint32_t)cursor_sleb(c);
	if (first & CREL_NEW_TYPE)
		entry->type += (uint32_t)cursor_sleb(c);
	if (reader->has_addends && (first & CREL_NEW_ADDEND))
		entry->addend += (uint64_t)cursor_sleb(c);
	reader->compact_left -= !c->overrun;
	return !c->overrun;
}

static bool relocation_reader_next(struct relocation_reader *reader)
{
	if (reader->section->header.sh_type == SECTION_TYPE_CREL)
		return next_compact(reader);
	return relocation_next(reader->image, reader->section, &reader->c, &reader->entry);
}

/* Writes `value` over the `size` bytes of a field, which held `old`. */
static void store(uint8_t *field, size_t size, unsigned bits, bool big_endian, uint64_t old,
		  uint64_t value)
{
	if (bits == 6)
		value = (old & 0xc0) | (value & 0x3f);
	for (size_t i = 0; i < size; i++) {
		if (bits == WIDTH_ULEB) {
			field[i] = (uint8_t)((value & 0x7f) | (i + 1 < size ? 0x80 : 0));
			value >>= 7;
		} else {
			field[big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
		}
	}
}

/* False if the field lies outside the section. */
static bool apply(const struct relocation_reader *reader, const struct image_section *section,
		  const struct relocation_type *type, uint64_t symbol_value, uint8_t *contents,
		  size_t size)
{
	const struct image *image = reader->image;
	uint64_t offset = reader->entry.offset;
	struct cursor c = cursor_from(bytes_of(contents, size), offset, image->big_endian);
	uint64_t old =
		type->bits == WIDTH_ULEB ? cursor_uleb(&c) : cursor_uint(&c, (type->bits + 7) / 8);
	if (c.overrun)
		return false;

	uint64_t target = symbol_value + (reader->has_addends ? reader->entry.addend : old);
	const uint64_t values[] = {
		[SET] = target,       [SET_RELATIVE] = target - section->header.sh_addr - offset,
		[ADD] = old + target, [SUBTRACT] = old - target,
		[IGNORE] = old,
	};
	store(contents + offset, c.at - (contents + offset), type->bits, image->big_endian, old,
	      values[type->operation]);
	return true;
}

int relocate(const struct image *image, const struct image_section *section, uint8_t *contents,
	     size_t size, struct symd_error *err)
{
	const struct image_section *relocations = section->relocations;
	if (!relocations)
		return 0;
	if (relocations->header.sh_flags & SHF_COMPRESSED)
		return fail(err, ENOTSUP, "%s has compressed relocations", section->name);

	struct relocation_reader reader = relocation_reader_start(image, relocations);
	while (relocation_reader_next(&reader)) {
		const struct relocation entry = reader.entry;
		GElf_Sym symbol;
		const struct image_section *home;
		if (!image_read_symbol(image, &image->symtab, entry.symbol, &symbol, &home))
			return fail(err, EBADMSG, "%s names a symbol that does not exist",
				    relocations->name);
		/* Type 0 does nothing on any machine, and where a thread's variable lies is of no
		 * use. */
		if (entry.type == 0 || GELF_ST_TYPE(symbol.st_info) == STT_TLS ||
		    (home && (home->header.sh_flags & SHF_TLS)))
			continue;

		const struct relocation_type *type = find_type(image->header.e_machine, entry.type);
		if (!type)
			return fail(err, ENOTSUP,
				    "%s has the unknown relocation type %u for machine %u",
				    relocations->name, entry.type, image->header.e_machine);
		if (!apply(&reader, section, type, symbol.st_value, contents, size))
			return fail(err, EBADMSG, "%s reaches outside %s", relocations->name,
				    section->name);
	}
	return reader.compact_left ? fail(err, EBADMSG, "%s is cut short", relocations->name) : 0;
}
