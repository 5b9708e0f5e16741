/* Makes up the tables that some kinds of ELF file lack. */
#include "convert/elf/image.h"

#include "base/cursor.h"

#define MAX_ALIGNMENT 4096

static bool is_loaded(const struct image_section *section)
{
	return section->header.sh_flags & SHF_ALLOC;
}

/* A byte is left between sections, so that an address at the end of one is in no other. */
static uint64_t place_section(struct image_section *section, uint64_t elf_addr)
{
	uint64_t alignment = MIN(section->header.sh_addralign, MAX_ALIGNMENT);
	section->header.sh_addr = alignment > 1 ? roundup(elf_addr, alignment) : elf_addr;
	return section->header.sh_addr + section->header.sh_size + 1;
}

/* .text comes first, so that a bare address means what it does to binutils. Code comes before the
 * rest, which stripping may change. A JIT that writes objects has placed their sections itself. */
static void place_sections(struct image *image)
{
	struct image_section *text = NULL;
	ARRAY_FOREACH(section, &image->sections) {
		if (is_loaded(section) && section->header.sh_addr)
			return;
		if (!text && is_loaded(section) && section->header.sh_size &&
		    strcmp(section->name, ".text") == 0)
			text = section;
	}

	uint64_t elf_addr = text ? place_section(text, 0) : 0;
	ARRAY_FOREACH(section, &image->sections)
		if (is_loaded(section) && section != text && section->header.sh_size &&
		    (section->header.sh_flags & SHF_EXECINSTR))
			elf_addr = place_section(section, elf_addr);
	ARRAY_FOREACH(section, &image->sections)
		if (is_loaded(section) &&
		    !(section->header.sh_size && (section->header.sh_flags & SHF_EXECINSTR)))
			elf_addr = place_section(section, elf_addr);
}

static void link_relocations(struct image *image)
{
	ARRAY_FOREACH(section, &image->sections) {
		const GElf_Shdr *header = &section->header;
		if ((header->sh_type == SHT_REL || header->sh_type == SHT_RELA ||
		     header->sh_type == SECTION_TYPE_CREL) &&
		    section->stored.size && header->sh_info < image->sections.count)
			image->sections.items[header->sh_info].relocations = section;
	}
}

static bool segments_from_sections(struct image *image)
{
	ARRAY_FOREACH(section, &image->sections) {
		const GElf_Shdr *header = &section->header;
		GElf_Phdr segment = {
			.p_type = PT_LOAD,
			.p_flags = PF_R | (header->sh_flags & SHF_WRITE ? PF_W : 0) |
				   (header->sh_flags & SHF_EXECINSTR ? PF_X : 0),
			.p_offset = section->stored.size ? header->sh_offset : 0,
			.p_vaddr = header->sh_addr,
			.p_filesz = section->stored.size,
			.p_memsz = header->sh_size,
		};
		if (is_loaded(section) && header->sh_size && !array_push(&image->segments, segment))
			return false;
	}
	return true;
}

/* What the dynamic entry `tag` points to, up to the end of its segment. */
static struct bytes dynamic_table(const struct image *image, uint64_t tag)
{
	uint64_t elf_addr = image_dynamic_value(image, tag);
	return elf_addr ? image_loaded_at(image, elf_addr) : (struct bytes){0};
}

/* Only the hash tables tell how many dynamic symbols there are. GNU's has them up to the end of
 * the chain that starts last. */
static uint64_t count_dynamic_symbols(const struct image *image)
{
	struct cursor c = cursor_over(dynamic_table(image, DT_GNU_HASH), image->big_endian);
	if (cursor_left(&c) == 0) {
		c = cursor_from(dynamic_table(image, DT_HASH), 4, image->big_endian);
		return cursor_u32(&c);
	}

	uint32_t bucket_count = cursor_u32(&c);
	uint64_t first_hashed = cursor_u32(&c);
	cursor_skip(&c, (uint64_t)cursor_u32(&c) * image->address_size + 4);
	uint64_t last = 0;
	for (uint32_t i = 0; i < bucket_count && !c.overrun; i++) {
		uint32_t first = cursor_u32(&c);
		last = MAX(last, first);
	}
	if (last < first_hashed)
		return first_hashed;

	cursor_skip(&c, (last - first_hashed) * 4);
	while (!(cursor_u32(&c) & 1) && !c.overrun)
		last++;
	return last + 1;
}

static bool sections_from_dynamic(struct image *image)
{
	struct bytes symbols = dynamic_table(image, DT_SYMTAB);
	symbols.size = MIN(symbols.size, gelf_fsize(image->elf, ELF_T_SYM,
						    count_dynamic_symbols(image), EV_CURRENT));
	struct bytes version_indexes = dynamic_table(image, DT_VERSYM);
	struct bytes versions = dynamic_table(image, DT_VERDEF);
	const struct image_section sections[] = {
		{.name = "", .header.sh_flags = SHF_ALLOC},
		{".dynstr", {.sh_type = SHT_STRTAB}, .stored = dynamic_table(image, DT_STRTAB)},
		{".dynsym", {.sh_type = SHT_DYNSYM, .sh_link = 1}, .stored = symbols},
		{".gnu.version", {.sh_type = SHT_GNU_versym}, .stored = version_indexes},
		{".gnu.version_d", {.sh_type = SHT_GNU_verdef}, .stored = versions},
	};
	image->header.e_shoff = 0;
	for (size_t i = 0; i < COUNT_OF(sections); i++)
		if (!array_push(&image->sections, sections[i]))
			return false;
	return true;
}

bool image_complete_layout(struct image *image)
{
	if (image->sections.count == 0)
		return sections_from_dynamic(image);
	if (image->header.e_type == ET_REL) {
		place_sections(image);
		link_relocations(image);
	}
	return image_find_segment(image, PT_LOAD) || segments_from_sections(image);
}
