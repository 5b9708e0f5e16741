#include "elf/header.h"

static int read_file(void *context, uint64_t offset, void *to, size_t size)
{
	int fd = *(const int *)context;
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			pread(fd, (uint8_t *)to + done, size - done, (off_t)(offset + done)));
		if (got <= 0)
			return got < 0 ? -errno : -ENODATA;
		done += (size_t)got;
	}
	return 0;
}

struct symd_memory memory_of_file(const int *fd)
{
	return (struct symd_memory){.read = read_file, .context = (void *)fd};
}

struct symd_memory memory_of_bytes(struct bytes bytes)
{
	return (struct symd_memory){.stack = bytes.data, .stack_size = bytes.size};
}

static struct cursor read_into(const struct elf_file *elf, uint64_t offset, void *to, size_t size)
{
	struct cursor c = cursor_over(bytes_of(to, size), elf->big_endian);
	if (!to || !memory_read(&elf->memory, elf->base + offset, to, size))
		cursor_fail(&c);
	return c;
}

struct cursor elf_read_range(const struct elf_file *elf, uint64_t offset, uint64_t size,
			     size_t limit, struct buffer *copy)
{
	const struct symd_memory *memory = &elf->memory;
	if (memory->read) {
		copy->size = 0;
		size = MIN(size, limit);
		uint8_t *to = buffer_reserve(copy, size);
		return read_into(elf, offset, to, to ? size : 0);
	}
	struct cursor c = cursor_over(bytes_of(memory->stack, memory->stack_size), elf->big_endian);
	cursor_skip(&c, elf->base + offset - memory->stack_addr);
	return cursor_slice(&c, size);
}

/* A file with too many segments or sections for its header's fields, such as a large core, has the
 * numbers in its first section header. */
static void read_counts(struct elf_file *elf)
{
	const Elf64_Ehdr *header = &elf->header;
	elf->segment_count = header->e_phoff ? header->e_phnum : 0;
	elf->section_count = header->e_shoff ? MAX(header->e_shnum, 1) : 0;
	elf->names_index = header->e_shstrndx;

	Elf64_Shdr first;
	bool overflows = header->e_phnum == PN_XNUM || header->e_shnum == 0 ||
			 header->e_shstrndx == SHN_XINDEX;
	if (!overflows || !header->e_shoff || !elf_read_section(elf, 0, &first))
		return;
	if (elf->segment_count == PN_XNUM)
		elf->segment_count = first.sh_info;
	if (header->e_shnum == 0)
		elf->section_count = first.sh_size;
	if (header->e_shstrndx == SHN_XINDEX)
		elf->names_index = first.sh_link;
}

int elf_read_header(struct symd_memory memory, uint64_t base, struct elf_file *ret)
{
	uint8_t bytes[sizeof(Elf64_Ehdr)];
	if (!memory_read(&memory, base, bytes, SELFMAG))
		return -ENODATA;
	if (memcmp(bytes, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	if (!memory_read(&memory, base, bytes, sizeof(bytes)))
		return -ENODATA;

	*ret = (struct elf_file){
		.memory = memory,
		.base = base,
		.big_endian = bytes[EI_DATA] == ELFDATA2MSB,
		.word_size = bytes[EI_CLASS] == ELFCLASS32 ? 4 : 8,
	};
	Elf64_Ehdr *header = &ret->header;
	struct cursor c = cursor_over(bytes_of(bytes, sizeof(bytes)), ret->big_endian);
	memcpy(header->e_ident, bytes, EI_NIDENT);
	cursor_skip(&c, EI_NIDENT);
	header->e_type = cursor_u16(&c);
	header->e_machine = cursor_u16(&c);
	header->e_version = cursor_u32(&c);
	header->e_entry = cursor_uint(&c, ret->word_size);
	header->e_phoff = cursor_uint(&c, ret->word_size);
	header->e_shoff = cursor_uint(&c, ret->word_size);
	header->e_flags = cursor_u32(&c);
	header->e_ehsize = cursor_u16(&c);
	header->e_phentsize = cursor_u16(&c);
	header->e_phnum = cursor_u16(&c);
	header->e_shentsize = cursor_u16(&c);
	header->e_shnum = cursor_u16(&c);
	header->e_shstrndx = cursor_u16(&c);
	read_counts(ret);
	return 0;
}

size_t elf_segment_size(const struct elf_file *elf)
{
	return elf->word_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

size_t elf_section_size(const struct elf_file *elf)
{
	return elf->word_size == 8 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
}

bool elf_read_segment(const struct elf_file *elf, uint64_t index, Elf64_Phdr *ret)
{
	uint8_t bytes[sizeof(*ret)];
	size_t size = elf_segment_size(elf);
	struct cursor c = read_into(elf, elf->header.e_phoff + index * size, bytes, size);
	ret->p_type = cursor_u32(&c);
	if (elf->word_size == 8)
		ret->p_flags = cursor_u32(&c);
	ret->p_offset = cursor_uint(&c, elf->word_size);
	ret->p_vaddr = cursor_uint(&c, elf->word_size);
	ret->p_paddr = cursor_uint(&c, elf->word_size);
	ret->p_filesz = cursor_uint(&c, elf->word_size);
	ret->p_memsz = cursor_uint(&c, elf->word_size);
	if (elf->word_size != 8)
		ret->p_flags = cursor_u32(&c);
	ret->p_align = cursor_uint(&c, elf->word_size);
	return !c.overrun;
}

bool elf_read_section(const struct elf_file *elf, uint64_t index, Elf64_Shdr *ret)
{
	uint8_t bytes[sizeof(*ret)];
	size_t size = elf_section_size(elf);
	struct cursor c = read_into(elf, elf->header.e_shoff + index * size, bytes, size);
	ret->sh_name = cursor_u32(&c);
	ret->sh_type = cursor_u32(&c);
	ret->sh_flags = cursor_uint(&c, elf->word_size);
	ret->sh_addr = cursor_uint(&c, elf->word_size);
	ret->sh_offset = cursor_uint(&c, elf->word_size);
	ret->sh_size = cursor_uint(&c, elf->word_size);
	ret->sh_link = cursor_u32(&c);
	ret->sh_info = cursor_u32(&c);
	ret->sh_addralign = cursor_uint(&c, elf->word_size);
	ret->sh_entsize = cursor_uint(&c, elf->word_size);
	return !c.overrun;
}

uint64_t elf_extent(const struct elf_file *elf)
{
	uint64_t segments_size = elf->segment_count * elf_segment_size(elf);
	uint64_t sections_size = MIN(elf->section_count, UINT32_MAX) * elf_section_size(elf);
	uint64_t end = MAX(add_saturating(elf->header.e_phoff, segments_size),
			   add_saturating(elf->header.e_shoff, sections_size));
	Elf64_Phdr segment;
	for (uint32_t i = 0; i < elf->segment_count && elf_read_segment(elf, i, &segment); i++)
		if (segment.p_filesz)
			end = MAX(end, add_saturating(segment.p_offset, segment.p_filesz));
	return end;
}
