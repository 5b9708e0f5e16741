/* Linkers lay stubs out in many ways, so none is assumed: each stub is decoded far enough to tell
 * the slot that it jumps through, and the relocation of that slot has the name. */
#include "convert/elf/elf_symbols.h"

#include "base/hash.h"
#include "base/text.h"
#include "convert/elf/section.h"

struct plt_stub {
	uint64_t start;
	uint64_t size;
	uint64_t resolver; /* of an indirect function, whose relocation names no symbol */
	const char *name;
};

struct plt {
	const struct image *binary;
	const struct stub_format *format;
	uint64_t got_addr; /* what i386 keeps in %ebx */
	ARRAY(struct relocation) relocations;
	size_t first_lazy;      /* where the relocations that lazy stubs count start */
	struct int_map by_slot; /* to an index in `relocations` plus 1 */
	ARRAY(struct plt_stub) stubs;
};

static void plt_clear(struct plt *plt)
{
	free(plt->relocations.items);
	free(plt->stubs.items);
	int_map_clear(&plt->by_slot);
}

static bool skip_if(struct cursor *c, const char *code)
{
	size_t size = strlen(code);
	bool matches = cursor_left(c) >= size && memcmp(c->at, code, size) == 0;
	if (matches)
		cursor_skip(c, size);
	return matches;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	uint64_t sign = (uint64_t)1 << (bits - 1);
	return ((value & (2 * sign - 1)) ^ sign) - sign;
}

/* Each decoder gives the slot of the stub at `c`, which is loaded at `elf_addr`; or 0. */

static uint64_t decode_x86(const struct plt *plt, struct cursor *c, uint64_t elf_addr)
{
	const uint8_t *start = c->at;
	bool is_64_bit = plt->binary->header.e_machine == EM_X86_64;
	bool has_landing_pad = skip_if(c, "\xf3\x0f\x1e\xfa") || skip_if(c, "\xf3\x0f\x1e\xfb");

	/* Beside .plt.sec, a stub of .plt only pushes the number or offset of its relocation. */
	if (has_landing_pad && skip_if(c, "\x68")) {
		size_t index =
			plt->first_lazy + cursor_u32(c) / (is_64_bit ? 1 : sizeof(Elf32_Rel));
		return index < plt->relocations.count ? plt->relocations.items[index].offset : 0;
	}

	if (skip_if(c, "\x41\xbb")) /* mold's mov $index, %r11d */
		cursor_skip(c, 4);
	skip_if(c, "\xf2");                       /* bnd */
	if (!is_64_bit && skip_if(c, "\xff\xa3")) /* jmp *offset(%ebx) */
		return (uint32_t)(plt->got_addr + cursor_u32(c));
	if (!skip_if(c, "\xff\x25"))
		return 0;
	uint32_t operand = cursor_u32(c);
	return is_64_bit ? elf_addr + (c->at - start) + sign_extend(operand, 32) : operand;
}

static uint64_t decode_aarch64(UNUSED const struct plt *plt, struct cursor *c, uint64_t elf_addr)
{
	if (skip_if(c, "\x5f\x24\x03\xd5")) /* bti c */
		elf_addr += 4;
	uint32_t adrp = cursor_u32(c); /* adrp x16, page */
	uint32_t load = cursor_u32(c); /* ldr x17, [x16, #offset] */
	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
	return (elf_addr & ~(uint64_t)0xfff) + (pages << 12) + (load >> 10 & 0xfff) * 8;
}

static uint64_t decode_arm(UNUSED const struct plt *plt, struct cursor *c, uint64_t elf_addr)
{
	uint32_t slot = (uint32_t)elf_addr + 8;
	uint32_t code = cursor_u32(c);
	/* lld's long form: ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip] */
	if (code == 0xe59fc004) {
		cursor_skip(c, 8);
		return slot + 4 + cursor_u32(c);
	}
	if ((code & 0xfffff000) != 0xe28fc000) /* add ip, pc, #n */
		return 0;
	do {
		unsigned rotation = (code >> 8 & 0xf) * 2;
		slot += (uint32_t)((code & 0xff) * UINT64_C(0x100000001) >> rotation);
		code = cursor_u32(c);
	} while ((code & 0xfffff000) == 0xe28cc000);    /* add ip, ip, #n */
	bool jumps = (code & 0xfffff000) == 0xe5bcf000; /* ldr pc, [ip, #n]! */
	return jumps ? slot + (code & 0xfff) : 0;
}

static uint64_t decode_riscv(const struct plt *plt, struct cursor *c, uint64_t elf_addr)
{
	uint32_t auipc = cursor_u32(c); /* auipc t3, high */
	uint32_t load = cursor_u32(c);  /* lw or ld t3, low(t3) */
	if ((auipc & 0xfff) != 0xe17 || (load & 0xfefff) != 0xe2e03)
		return 0;
	uint64_t slot =
		elf_addr + sign_extend(auipc & 0xfffff000, 32) + sign_extend(load >> 20, 12);
	return plt->binary->address_size == 8 ? slot : (uint32_t)slot;
}

static const struct stub_format {
	uint16_t machine;
	uint8_t alignment;
	uint8_t max_size;
	uint32_t jump_slot, global_data, indirect; /* types of relocation */
	uint64_t (*decode)(const struct plt *plt, struct cursor *c, uint64_t elf_addr);
} formats[] = {
	{EM_X86_64, 8, 16, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, decode_x86},
	{EM_386, 8, 16, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, decode_x86},
	{EM_AARCH64, 4, 24, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE,
	 decode_aarch64},
	{EM_ARM, 4, 16, R_ARM_JUMP_SLOT, R_ARM_GLOB_DAT, R_ARM_IRELATIVE, decode_arm},
	{EM_RISCV, 16, 16, R_RISCV_JUMP_SLOT, R_RISCV_JUMP_SLOT, R_RISCV_IRELATIVE, decode_riscv},
};

/* Most relocations only add the load address. The linker puts them first, and counts them. */
static uint64_t relative_relocations_size(const struct image *binary, const GElf_Shdr *header)
{
	bool has_addends = header->sh_type == SHT_RELA;
	if (header->sh_addr != image_dynamic_value(binary, has_addends ? DT_RELA : DT_REL))
		return 0;
	return image_dynamic_value(binary, has_addends ? DT_RELACOUNT : DT_RELCOUNT) *
	       binary->address_size * (has_addends ? 3 : 2);
}

static bool read_relocations(struct plt *plt, const struct image_section *section)
{
	const struct stub_format *format = plt->format;
	bool is_lazy =
		strcmp(section->name, ".rela.plt") == 0 || strcmp(section->name, ".rel.plt") == 0;
	if (is_lazy)
		plt->first_lazy = plt->relocations.count;

	struct cursor c = cursor_from(section->stored,
				      relative_relocations_size(plt->binary, &section->header),
				      plt->binary->big_endian);
	for (struct relocation entry; relocation_next(plt->binary, section, &c, &entry);) {
		if (!is_lazy && entry.type != format->jump_slot &&
		    entry.type != format->global_data && entry.type != format->indirect)
			continue;
		if (section->header.sh_type == SHT_REL) {
			struct cursor slot = cursor_over(image_loaded_at(plt->binary, entry.offset),
							 plt->binary->big_endian);
			entry.addend = cursor_uint(&slot, plt->binary->address_size);
		}

		uint64_t *index = int_map_at(&plt->by_slot, entry.offset | (uint64_t)1 << 63);
		if (!index || !array_push(&plt->relocations, entry))
			return false;
		*index = plt->relocations.count;
	}
	return true;
}

static void name_stub(const struct plt *plt, const struct relocation *relocation,
		      struct plt_stub *stub)
{
	const struct image_symbols *dynsym = &plt->binary->dynsym;
	const struct image_section *section;
	GElf_Sym symbol;
	if (relocation->type == plt->format->indirect)
		stub->resolver = image_code_addr(plt->binary, relocation->addend);
	else if (image_read_symbol(plt->binary, dynsym, relocation->symbol, &symbol, &section))
		stub->name = bytes_string_at(dynsym->strings, symbol.st_name);
}

/* A stub ends where the next starts, if not sooner. */
static bool read_stubs(struct plt *plt, const struct image_section *section)
{
	size_t size = section->stored.size;
	for (size_t offset = 0, decoded = 0; offset < size; offset += plt->format->alignment) {
		if (offset < decoded)
			continue;

		struct cursor c = cursor_from(section->stored, offset, false);
		struct plt_stub stub = {.start = section->header.sh_addr + offset,
					.size = MIN(size - offset, plt->format->max_size)};
		uint64_t slot = plt->format->decode(plt, &c, stub.start);
		uint64_t index = int_map_get(&plt->by_slot, slot | (uint64_t)1 << 63);
		if (!slot || c.overrun)
			continue;

		decoded = c.at - section->stored.data;
		if (plt->stubs.count) {
			struct plt_stub *before = array_last(&plt->stubs);
			before->size = MIN(before->size, stub.start - before->start);
		}
		if (index)
			name_stub(plt, &plt->relocations.items[index - 1], &stub);
		if (!array_push(&plt->stubs, stub))
			return false;
	}
	return true;
}

static bool add_symbol(struct symbol_list *list, const struct plt_stub *stub, const char *name,
		       size_t length, uint32_t flags)
{
	char *suffixed = arena_alloc(&list->names, length + sizeof("@plt"));
	if (!suffixed)
		return false;
	memcpy(mempcpy(suffixed, name, length), "@plt", sizeof("@plt"));
	return array_push(&list->symbols,
			  (struct symbol){stub->start, stub->size, suffixed, NULL,
					  (uint32_t)(length + strlen("@plt")),
					  flags | SYMBOL_IS_CODE | SYMBOL_IS_TYPED});
}

/* A stub of an indirect function takes each of that function's names. */
static bool add_indirect_symbols(const struct plt *plt, struct symbol_list *list)
{
	AUTO_ARRAY(struct symbol) functions = {0};
	ARRAY_FOREACH(symbol, &list->symbols)
		if ((symbol->flags & SYMBOL_IS_IFUNC) && !array_push(&functions, *symbol))
			return false;
	if (!sort_by_key(functions.items, functions.count, sizeof(*functions.items)))
		return false;

	ARRAY_FOREACH(stub, &plt->stubs) {
		size_t i = count_keys_up_to(functions.items, functions.count,
					    sizeof(*functions.items), stub->resolver);
		for (; stub->resolver && i > 0 && functions.items[i - 1].start == stub->resolver;
		     i--) {
			const struct symbol *function = &functions.items[i - 1];
			if (!add_symbol(list, stub, function->name, function->name_length,
					function->flags & ~(SYMBOL_IS_IFUNC | SYMBOL_IS_SIZELESS)))
				return false;
		}
	}
	return true;
}

bool plt_symbols_add(const struct image *binary, struct symbol_list *list)
{
	SCOPED(plt) plt = {.binary = binary, .first_lazy = UINT32_MAX};
	for (size_t i = 0; i < COUNT_OF(formats); i++)
		if (formats[i].machine == binary->header.e_machine)
			plt.format = &formats[i];
	if (!plt.format || binary->header.e_type == ET_REL)
		return true;

	const struct image_section *got = image_find_section(binary, ".got.plt");
	if (!got)
		got = image_find_section(binary, ".got");
	if (got)
		plt.got_addr = got->header.sh_addr;

	bool ok = true;
	ARRAY_FOREACH(section, &binary->sections)
		if ((section->header.sh_type == SHT_RELA || section->header.sh_type == SHT_REL) &&
		    (section->header.sh_flags & SHF_ALLOC))
			ok = ok && read_relocations(&plt, section);
	ARRAY_FOREACH(section, &binary->sections)
		if ((section->header.sh_flags & SHF_EXECINSTR) &&
		    (starts_with(section->name, ".plt") || strcmp(section->name, ".iplt") == 0))
			ok = ok && read_stubs(&plt, section);
	ARRAY_FOREACH(stub, &plt.stubs)
		if (stub->name && *stub->name)
			ok = ok && add_symbol(list, stub, stub->name, strlen(stub->name), 0);
	return ok && add_indirect_symbols(&plt, list);
}
