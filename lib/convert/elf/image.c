#include "convert/elf/image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/text.h"
#include "convert/elf/inflate.h"
#include "elf/notes.h"
#include "model/model.h"

static int fail_cut_short(const struct image *image, uint64_t end, const char *what,
			  struct symd_error *err)
{
	return fail(err, ENOEXEC,
		    "the file is cut short: it has %zu bytes, and its %s would end at %" PRIu64,
		    image->file.size, what, end);
}

static int require_within(const struct image *image, uint64_t offset, uint64_t size,
			  const char *what, struct symd_error *err)
{
	if (size == 0 || bytes_hold(image->file, offset, size))
		return 0;
	return fail_cut_short(image, add_saturating(offset, size), what, err);
}

/* It checks that both tables of headers lie within the file, so reading them cannot fail. */
static int read_header(struct image *image, struct elf_file *elf, struct symd_error *err)
{
	struct bytes file = image->file;
	if (file.size == 0 || memcmp(file.data, ELFMAG, MIN(file.size, SELFMAG)) != 0)
		return fail(err, ENOEXEC, "not an ELF file");
	if (elf_read_header(memory_of_bytes(file), 0, elf) < 0)
		return fail_cut_short(image, sizeof(Elf64_Ehdr), "ELF header", err);

	elf_version(EV_CURRENT);
	image->elf = elf_memory((char *)file.data, file.size);
	if (elf_kind(image->elf) != ELF_K_ELF)
		return fail(err, ENOEXEC, "cannot read the ELF header: %s",
			    image->elf ? "its class, byte order or version is unknown"
				       : elf_errmsg(-1));
	if (elf->header.e_type == ET_CORE)
		return fail(err, ENOEXEC, "a core file, not an executable or a library");
	image->header = elf->header;
	image->big_endian = elf->big_endian;
	image->address_size = elf->word_size;

	int r = require_within(image, elf->header.e_phoff,
			       elf->segment_count * elf_segment_size(elf), "program headers", err);
	if (r < 0)
		return r;
	return require_within(image, elf->header.e_shoff,
			      MIN(elf->section_count, UINT32_MAX) * elf_section_size(elf),
			      "section headers", err);
}

static int read_sections(struct image *image, const struct elf_file *elf, struct symd_error *err)
{
	if (elf->section_count && !array_reserve(&image->sections, elf->section_count))
		return fail_memory(err, "reading the section headers");

	for (size_t i = 0; i < elf->section_count; i++) {
		struct image_section section = {0};
		const GElf_Shdr *header = &section.header;
		elf_read_section(elf, i, &section.header);

		/* libelf can inflate the table of names. */
		const char *name = elf_strptr(image->elf, elf->names_index, header->sh_name);
		section.name = name ? name : "";
		if (header->sh_type != SHT_NOBITS && header->sh_type != SHT_NULL &&
		    header->sh_size) {
			int r = require_within(image, header->sh_offset, header->sh_size,
					       *section.name ? section.name : "sections", err);
			if (r < 0)
				return r;
			section.stored =
				bytes_of(image->file.data + header->sh_offset, header->sh_size);
		}
		image->sections.items[image->sections.count++] = section;
	}
	return 0;
}

/* A debug-only file keeps its allocated sections as NOBITS, all but the notes. */
static bool holds_what_is_loaded(const struct image *image)
{
	bool has_contents = false;
	ARRAY_FOREACH(section, &image->sections) {
		const GElf_Shdr *header = &section->header;
		if (!(header->sh_flags & SHF_ALLOC) || header->sh_type == SHT_NOTE)
			continue;
		if (header->sh_type != SHT_NOBITS)
			has_contents = true;
		else if ((header->sh_flags & (SHF_EXECINSTR | SHF_WRITE)) == SHF_EXECINSTR &&
			 header->sh_size && starts_with(section->name, ".text"))
			return false;
	}
	return has_contents || image->sections.count == 0;
}

static int read_segments(struct image *image, const struct elf_file *elf, struct symd_error *err)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		GElf_Phdr segment;
		elf_read_segment(elf, i, &segment);
		if (image->is_binary && segment.p_type == PT_LOAD) {
			int r = require_within(image, segment.p_offset, segment.p_filesz,
					       "load segments", err);
			if (r < 0)
				return r;
		}
		if (!array_push(&image->segments, segment))
			return fail_memory(err, "reading the program headers");
	}
	return 0;
}

/* A last note that lacks its padding does not count. Parts are stored under a file's id, and those
 * of such a file are under its hash. */
static void scan_notes(struct image *image, uint64_t offset, uint64_t size, uint64_t alignment)
{
	if (image->build_id.size || !bytes_hold(image->file, offset, size))
		return;
	struct bytes notes =
		bytes_of(image->file.data + offset, size - size % (alignment == 8 ? 8 : 4));
	image->build_id = elf_build_id_in_notes(cursor_over(notes, image->big_endian), alignment);
}

static int find_build_id(struct image *image, struct symd_error *err)
{
	ARRAY_FOREACH(section, &image->sections) {
		const GElf_Shdr *header = &section->header;
		if (header->sh_type == SHT_NOTE)
			scan_notes(image, header->sh_offset, header->sh_size, header->sh_addralign);
	}
	ARRAY_FOREACH(segment, &image->segments)
		if (segment->p_type == PT_NOTE && image->is_binary)
			scan_notes(image, segment->p_offset, segment->p_filesz, segment->p_align);

	if (image->build_id.size > BUILD_ID_MAX_SIZE)
		return fail(err, ENOEXEC, "its build id has %zu bytes; the limit is %d",
			    image->build_id.size, BUILD_ID_MAX_SIZE);
	return 0;
}

static int map_file(struct image *image, int fd, struct symd_error *err)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return fail_errno(err, "cannot read the file");
	if (st.st_size == 0)
		return fail(err, ENOEXEC, "not an ELF file: it is empty");

	/* Writable, because libelf takes memory that it is given for its own. */
	size_t size = (size_t)st.st_size;
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
	if (data == MAP_FAILED)
		return fail_errno(err, "cannot map the file");
	image->file = bytes_of(data, size);
	image->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return image->fd < 0 ? fail_errno(err, "cannot keep the file open") : 0;
}

static void unmap_file(struct image *image)
{
	if (image->allocation)
		free(image->allocation);
	else if (image->file.data)
		munmap((void *)image->file.data, image->file.size);
	close_owned(&image->fd);
}

static int unpack_file(struct image *image, struct bytes packed, struct symd_error *err)
{
	SCOPED(buffer) contents = {0};
	int r = inflate_file(packed, &contents, err);
	if (r < 0)
		return r;

	unmap_file(image);
	image->file = buffer_bytes(&contents);
	image->allocation = MOVE(contents.data);
	return 0;
}

static Elf_Data *read_entries(const struct image *image, const struct image_section *section,
			      Elf_Type type)
{
	return elf_getdata_rawchunk(image->elf, section->stored.data - image->file.data,
				    section->stored.size, type);
}

static struct image_symbols open_symbols(const struct image *image, uint32_t type)
{
	struct image_symbols table = {0};
	const struct image_section *section = image_find_type(image, type);
	if (!section || section->header.sh_link >= image->sections.count ||
	    !(table.entries = read_entries(image, section, ELF_T_SYM)))
		return table;

	table.count = section->stored.size / gelf_fsize(image->elf, ELF_T_SYM, 1, EV_CURRENT);
	table.strings = image->sections.items[section->header.sh_link].stored;
	ARRAY_FOREACH(other, &image->sections)
		if (other->header.sh_type == SHT_SYMTAB_SHNDX && other->stored.size &&
		    other->header.sh_link == section - image->sections.items)
			table.section_indexes = read_entries(image, other, ELF_T_WORD);
	return table;
}

/* `strip -x` and `ld -x` leave no mark. But the C runtime's start files, which bring .fini_array,
 * have static functions; a linker makes only hidden functions local. */
static bool lacks_locals(const struct image *image)
{
	bool has_start_files = false;
	ARRAY_FOREACH(section, &image->sections)
		has_start_files |= strcmp(section->name, ".fini_array") == 0;
	if (!has_start_files || image->header.e_type == ET_REL)
		return false;

	GElf_Sym symbol;
	const struct image_section *home;
	for (size_t i = 0; image_read_symbol(image, &image->symtab, i, &symbol, &home); i++)
		if (symbol.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC) &&
		    GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT)
			return false;
	return true;
}

static int read_image(struct image *image, struct symd_error *err)
{
	bool is_elf = image->file.size < SELFMAG || memcmp(image->file.data, ELFMAG, SELFMAG) == 0;
	int r = is_elf ? 0 : image_read_sym(image, err);
	if (r != 0)
		return MIN(r, 0);

	struct elf_file elf;
	r = read_header(image, &elf, err);
	if (r >= 0)
		r = read_sections(image, &elf, err);
	image->is_binary = holds_what_is_loaded(image);
	if (r >= 0)
		r = read_segments(image, &elf, err);
	if (r >= 0)
		r = find_build_id(image, err);
	if (r < 0)
		return r;
	if (!image_complete_layout(image))
		return fail_memory(err, "laying out the sections");

	image->symtab = open_symbols(image, SHT_SYMTAB);
	image->symtab.lacks_locals = lacks_locals(image);
	image->dynsym = open_symbols(image, SHT_DYNSYM);
	return 0;
}

int image_open(int fd, struct image **ret, struct symd_error *err)
{
	OWNED(image) image = calloc(1, sizeof(*image));
	if (!image)
		return fail_memory(err, "opening an ELF file");

	image->fd = -1;
	int r = map_file(image, fd, err);
	if (r >= 0 && is_packed_file(image->file))
		r = unpack_file(image, image->file, err);
	if (r >= 0)
		r = read_image(image, err);
	if (r >= 0)
		*ret = MOVE(image);
	return r;
}

int image_open_packed(struct bytes packed, struct image **ret, struct symd_error *err)
{
	OWNED(image) image = calloc(1, sizeof(*image));
	if (!image)
		return fail_memory(err, "opening an ELF file");

	image->fd = -1;
	int r = unpack_file(image, packed, err);
	if (r >= 0)
		r = read_image(image, err);
	if (r >= 0)
		*ret = MOVE(image);
	return r;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	elf_end(image->elf);
	unmap_file(image);
	free(image->sym);
	free(image->sections.items);
	free(image->segments.items);
	free(image);
}

const struct image_section *image_find_section(const struct image *image, const char *name)
{
	ARRAY_FOREACH(section, &image->sections) {
		bool gnu_compressed = starts_with(section->name, ".zdebug_");
		if (section->stored.size &&
		    strcmp(section->name + (gnu_compressed ? 2 : 0), name + gnu_compressed) == 0)
			return section;
	}
	return NULL;
}

const struct image_section *image_find_type(const struct image *image, uint32_t type)
{
	ARRAY_FOREACH(section, &image->sections)
		if (section->header.sh_type == type && section->stored.size)
			return section;
	return NULL;
}

const GElf_Phdr *image_find_segment(const struct image *image, uint32_t type)
{
	ARRAY_FOREACH(segment, &image->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

bool image_has_dwarf(const struct image *image)
{
	return image && image_find_section(image, ".debug_info");
}

bool image_list_code(const struct image *image, span_array *ret)
{
	AUTO_FREE span_array sections = {0};
	ARRAY_FOREACH(section, &image->sections) {
		const GElf_Shdr *header = &section->header;
		struct span span = {.start = header->sh_addr,
				    .end = add_saturating(header->sh_addr, header->sh_size)};
		if ((header->sh_flags & SHF_ALLOC) && (header->sh_flags & SHF_EXECINSTR) &&
		    !array_push(&sections, span))
			return false;
	}
	return spans_flatten(&sections, ret);
}

struct bytes image_loaded_at(const struct image *image, uint64_t elf_addr)
{
	ARRAY_FOREACH(segment, &image->segments) {
		uint64_t offset = elf_addr - segment->p_vaddr;
		if (image->is_binary && segment->p_type == PT_LOAD && offset < segment->p_filesz)
			return bytes_of(image->file.data + segment->p_offset + offset,
					segment->p_filesz - offset);
	}
	return (struct bytes){0};
}

uint64_t image_dynamic_value(const struct image *image, uint64_t tag)
{
	const GElf_Phdr *dynamic = image_find_segment(image, PT_DYNAMIC);
	if (!dynamic)
		return 0;

	struct cursor c = cursor_over(image_loaded_at(image, dynamic->p_vaddr), image->big_endian);
	for (uint64_t found; (found = cursor_uint(&c, image->address_size)) != DT_NULL;) {
		uint64_t value = cursor_uint(&c, image->address_size);
		if (found == tag)
			return value;
	}
	return 0;
}

bool image_read_symbol(const struct image *image, const struct image_symbols *table, size_t index,
		       GElf_Sym *ret, const struct image_section **ret_section)
{
	Elf32_Word extended = 0;
	if (index >= table->count ||
	    !gelf_getsymshndx(table->entries, table->section_indexes, (int)index, ret, &extended))
		return false;

	size_t section = ret->st_shndx < SHN_LORESERVE ? ret->st_shndx : SHN_UNDEF;
	if (ret->st_shndx == SHN_XINDEX)
		section = extended;
	/* With no section headers, section 0 stands for all that is loaded. */
	if (section != SHN_UNDEF && image->header.e_shoff == 0)
		*ret_section = &image->sections.items[0];
	else if (section != SHN_UNDEF && section < image->sections.count)
		*ret_section = &image->sections.items[section];
	else
		*ret_section = NULL;

	if (*ret_section && image->header.e_machine == EM_AARCH64)
		ret->st_value = untag_address(ret->st_value);
	if (*ret_section && image->header.e_type == ET_REL)
		ret->st_value += (*ret_section)->header.sh_addr;
	return true;
}
