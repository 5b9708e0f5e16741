#include "convert/elf/elf_symbols.h"

#include "convert/elf/section.h"

#define VERSION_IS_HIDDEN 0x8000
#define PREFETCH_DISTANCE 8

struct symtab_reader {
	const struct image *image;
	const struct image_symbols *table;
	uint32_t origin; /* SYMBOL_IN_SYMTAB or SYMBOL_IN_DYNSYM */
	bool has_mapping_symbols;

	struct cursor version_indexes; /* .gnu.version */
	ARRAY(const char *) versions;  /* by index; NULL for none */

	const struct image_section *descriptor_section; /* .opd */
	struct section_contents descriptors;
};

static void symtab_reader_clear(struct symtab_reader *reader)
{
	free(reader->versions.items);
	free(reader->descriptors.allocation);
}

static bool read_versions(struct symtab_reader *reader)
{
	const struct image *image = reader->image;
	const struct image_section *indexes = image_find_type(image, SHT_GNU_versym);
	const struct image_section *definitions = image_find_type(image, SHT_GNU_verdef);
	if (!indexes || !definitions)
		return true;
	reader->version_indexes = cursor_over(indexes->stored, image->big_endian);

	struct cursor next = cursor_over(definitions->stored, image->big_endian);
	for (uint32_t step = 1; step && !next.overrun; cursor_skip(&next, step)) {
		struct cursor c = next;
		struct cursor names = next;
		cursor_skip(&c, offsetof(GElf_Verdef, vd_flags));
		bool names_the_file = cursor_u16(&c) & VER_FLG_BASE;
		uint16_t index = cursor_u16(&c);
		cursor_skip(&c, offsetof(GElf_Verdef, vd_aux) - offsetof(GElf_Verdef, vd_cnt));
		cursor_skip(&names, cursor_u32(&c));
		step = cursor_u32(&c);

		while (reader->versions.count <= index)
			if (!array_push(&reader->versions, NULL))
				return false;
		if (!names_the_file)
			reader->versions.items[index] =
				bytes_string_at(reader->table->strings, cursor_u32(&names));
	}
	return true;
}

static void find_dynamic_version(const struct symtab_reader *reader, size_t index,
				 struct symbol *symbol)
{
	struct cursor c = reader->version_indexes;
	cursor_skip(&c, 2 * index);
	uint16_t version = cursor_u16(&c);
	size_t number = version % VERSION_IS_HIDDEN;
	if (reader->versions.items && number < reader->versions.count)
		symbol->version = reader->versions.items[number];
	if (version & VERSION_IS_HIDDEN)
		symbol->flags |= SYMBOL_IS_OLD_VERSION;
}

/* .symtab has its versions in its names. Each name is likely a cache miss, so they are read in a
 * pass of their own, which can look ahead. Returns how many of the symbols have one. */
static size_t read_names(struct symbol *symbols, size_t count)
{
	size_t kept = 0;
	for (size_t i = 0; i < count; i++) {
		const char *ahead = symbols[MIN(i + PREFETCH_DISTANCE, count - 1)].name;
		PREFETCH(ahead);
		PREFETCH(ahead + 64);

		struct symbol symbol = symbols[i];
		if (!symbol.name[0])
			continue;
		const char *end = strchrnul(symbol.name + 1, '@');
		if (*end && strcmp(end, "@plt") == 0) {
			end += strlen(end);
		} else if (*end) {
			symbol.version = end + (end[1] == '@' ? 2 : 1);
			symbol.flags |= end[1] == '@' ? 0 : SYMBOL_IS_OLD_VERSION;
		}
		symbol.name_length = (uint32_t)MIN(end - symbol.name, INT32_MAX);
		symbols[kept++] = symbol;
	}
	return kept;
}

/* In PowerPC64's first ABI a function's symbol names a descriptor, which starts with the address
 * of the code. Without the descriptor there is no telling where that is. */
static bool follow_descriptor(const struct symtab_reader *reader, GElf_Sym *entry)
{
	struct cursor c = cursor_from(reader->descriptors.bytes,
				      entry->st_value - reader->descriptor_section->header.sh_addr,
				      reader->image->big_endian);
	entry->st_value = cursor_u64(&c);
	return !c.overrun && entry->st_size;
}

static uint32_t flags_of(const GElf_Sym *entry, const struct image_section *section)
{
	static const uint32_t by_type[STT_HIPROC + 1] = {
		[STT_OBJECT] = SYMBOL_IS_TYPED,
		[STT_FUNC] = SYMBOL_IS_TYPED | SYMBOL_IS_CODE,
		[STT_GNU_IFUNC] = SYMBOL_IS_TYPED | SYMBOL_IS_CODE | SYMBOL_IS_IFUNC,
	};
	static const uint32_t by_binding[STB_HIPROC + 1] = {
		[STB_GLOBAL] = SYMBOL_IS_GLOBAL,
		[STB_GNU_UNIQUE] = SYMBOL_IS_GLOBAL,
		[STB_WEAK] = SYMBOL_IS_WEAK,
	};
	uint32_t flags = by_type[GELF_ST_TYPE(entry->st_info)];
	if (!flags && (section->header.sh_flags & SHF_EXECINSTR))
		flags = SYMBOL_IS_CODE;
	return flags | by_binding[GELF_ST_BIND(entry->st_info)] |
	       (entry->st_size ? 0 : SYMBOL_IS_SIZELESS);
}

static bool names_loaded_bytes(const GElf_Sym *entry, const struct image_section *section)
{
	unsigned type = GELF_ST_TYPE(entry->st_info);
	return section && (section->header.sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
	       (type <= STT_FUNC || type == STT_GNU_IFUNC) && entry->st_name;
}

/* "$x" and "$d" mark code and data; ".L" starts an assembler's label, which RISC-V has to keep;
 * annobin's markers cover whole units. Each is told by its first bytes. */
static bool is_marker(const struct symtab_reader *reader, const GElf_Sym *entry, const char *name)
{
	if (entry->st_info != GELF_ST_INFO(STB_LOCAL, STT_NOTYPE) || entry->st_size)
		return false;
	return (name[0] == '$' && reader->has_mapping_symbols) ||
	       (name[0] == '.' && (name[1] == 'L' || strncmp(name, ".annobin", 8) == 0));
}

/* How far a sizeless symbol may reach: to the end of its section, where that is known and no
 * static function can have gone missing in between. */
static uint64_t reach_of(const struct symtab_reader *reader, const GElf_Sym *entry,
			 const struct image_section *section)
{
	uint64_t offset = entry->st_value - section->header.sh_addr;
	if (section->header.sh_type == SHT_NULL)
		return 1;
	if (offset >= section->header.sh_size)
		return 0;
	return reader->table->lacks_locals ? 1 : section->header.sh_size - offset;
}

static bool read_symbol(const struct symtab_reader *reader, size_t index, struct symbol *ret)
{
	GElf_Sym entry;
	const struct image_section *section;
	if (!image_read_symbol(reader->image, reader->table, index, &entry, &section) ||
	    !names_loaded_bytes(&entry, section))
		return false;

	uint32_t flags = flags_of(&entry, section) | reader->origin;
	bool is_function = (flags & SYMBOL_IS_CODE) && (flags & SYMBOL_IS_TYPED);
	if (is_function && section == reader->descriptor_section &&
	    !follow_descriptor(reader, &entry))
		return false;
	if (is_function)
		entry.st_value = image_code_addr(reader->image, entry.st_value);

	const char *name = bytes_string_at(reader->table->strings, entry.st_name);
	if (!name || is_marker(reader, &entry, name))
		return false;

	*ret = (struct symbol){
		.start = entry.st_value,
		.size = entry.st_size ? entry.st_size : reach_of(reader, &entry, section),
		.name = name,
		.flags = flags,
	};
	find_dynamic_version(reader, index, ret);
	return true;
}

static void find_descriptors(struct symtab_reader *reader, const struct image *binary)
{
	ARRAY_FOREACH(section, &reader->image->sections)
		if (strcmp(section->name, ".opd") == 0)
			reader->descriptor_section = section;
	if (binary)
		section_read(binary, image_find_section(binary, ".opd"), &reader->descriptors,
			     NULL);
}

bool elf_symbols_add(const struct image *image, const struct image_symbols *table,
		     const struct image *binary, struct symbol_list *list)
{
	uint16_t machine = image->header.e_machine;
	SCOPED(symtab_reader) reader = {
		.image = image,
		.table = table,
		.origin = table == &image->dynsym ? SYMBOL_IN_DYNSYM : SYMBOL_IN_SYMTAB,
		.has_mapping_symbols =
			machine == EM_ARM || machine == EM_AARCH64 || machine == EM_RISCV,
		.version_indexes = cursor_over((struct bytes){0}, false),
	};
	if (machine == EM_PPC64)
		find_descriptors(&reader, binary);
	if ((reader.origin == SYMBOL_IN_DYNSYM && !read_versions(&reader)) ||
	    !array_reserve(&list->symbols, table->count))
		return false;

	size_t first = list->symbols.count;
	for (size_t i = 1; i < table->count; i++)
		list->symbols.count +=
			read_symbol(&reader, i, &list->symbols.items[list->symbols.count]);
	if (list->symbols.count > first)
		list->symbols.count = first + read_names(list->symbols.items + first,
							 list->symbols.count - first);
	return true;
}
