#include "elf/header.h"

/* Room for the longest build id and the notes beside it. */
#define MAX_NOTES_SIZE (2 * BUILD_ID_MAX_SIZE)
#define MAX_MODULE_SEGMENTS 1024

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

/* A file with too many segments for e_phnum, such as a large core, has their count in the sh_info
 * of its first section. */
static uint32_t read_extended_count(const struct symd_memory *memory, uint64_t section_addr,
				    uint8_t word_size)
{
	uint32_t count;
	size_t field =
		word_size == 8 ? offsetof(Elf64_Shdr, sh_info) : offsetof(Elf32_Shdr, sh_info);
	return memory_read(memory, section_addr + field, &count, sizeof(count)) ? count : PN_XNUM;
}

int elf_read_header(const struct symd_memory *memory, uint64_t base, struct elf_header *ret)
{
	uint8_t bytes[sizeof(Elf64_Ehdr)];
	if (!memory_read(memory, base, bytes, SELFMAG))
		return -ENODATA;
	if (memcmp(bytes, ELFMAG, SELFMAG) != 0)
		return -ENOEXEC;
	if (!memory_read(memory, base, bytes, sizeof(bytes)))
		return -ENODATA;
	if (bytes[EI_DATA] != ELFDATA2LSB)
		return -ENOTSUP;

	struct cursor c =
		cursor_over(bytes_of(bytes + EI_NIDENT, sizeof(bytes) - EI_NIDENT), false);
	uint8_t word_size = ret->word_size = bytes[EI_CLASS] == ELFCLASS32 ? 4 : 8;
	ret->type = cursor_u16(&c);
	ret->machine = cursor_u16(&c);
	cursor_skip(&c, 4); /* e_version */
	ret->entry = cursor_uint(&c, word_size);
	ret->segments_offset = cursor_uint(&c, word_size);
	uint64_t sections_offset = cursor_uint(&c, word_size);
	cursor_skip(&c, 8); /* e_flags, e_ehsize, e_phentsize */
	ret->segment_size = word_size == 8 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
	ret->segment_count = cursor_u16(&c);
	if (ret->segment_count == PN_XNUM)
		ret->segment_count = read_extended_count(memory, base + sections_offset, word_size);
	return 0;
}

bool elf_read_segment(const struct symd_memory *memory, uint64_t base,
		      const struct elf_header *header, uint32_t index, Elf64_Phdr *ret)
{
	uint64_t addr = base + header->segments_offset + index * header->segment_size;
	if (header->word_size == 8)
		return memory_read(memory, addr, ret, sizeof(*ret));

	Elf32_Phdr narrow;
	if (!memory_read(memory, addr, &narrow, sizeof(narrow)))
		return false;
	*ret = (Elf64_Phdr){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
			    narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
	return true;
}

bool elf_locate_code(const struct symd_memory *memory, uint64_t base, uint64_t runtime_addr,
		     uint64_t *ret_file_offset)
{
	struct elf_header header;
	if (elf_read_header(memory, base, &header) < 0)
		return false;

	uint64_t elf_addr = 0;
	bool is_first = true;
	for (uint32_t i = 0; i < MIN(header.segment_count, MAX_MODULE_SEGMENTS); i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(memory, base, &header, i, &segment) ||
		    segment.p_type != PT_LOAD)
			continue;
		if (is_first)
			elf_addr = runtime_addr - base + segment.p_vaddr - segment.p_offset;
		is_first = false;

		/* A segment's mapping starts at a page boundary. */
		uint64_t lead = segment.p_vaddr % MAX(segment.p_align, 1);
		if (segment.p_flags & PF_X &&
		    elf_addr - (segment.p_vaddr - lead) < lead + segment.p_filesz) {
			*ret_file_offset = elf_addr - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

static void skip_padding(struct cursor *c, const uint8_t *start, size_t alignment)
{
	size_t size = (size_t)(c->at - start);
	cursor_skip(c, MIN(align_up(size, alignment) - size, cursor_left(c)));
}

bool elf_next_note(struct cursor *c, size_t alignment, struct elf_note *ret)
{
	const uint8_t *start = c->at;
	uint32_t name_size = cursor_u32(c);
	uint32_t body_size = cursor_u32(c);
	ret->type = cursor_u32(c);
	ret->name = cursor_bytes(c, name_size);
	skip_padding(c, start, alignment);
	ret->body = cursor_bytes(c, body_size);
	skip_padding(c, start, alignment);
	return !c->overrun;
}

void elf_identity_clear(struct elf_identity *identity)
{
	buffer_clear(&identity->build_id);
	buffer_clear(&identity->layout);
}

static bool find_build_id(const struct symd_memory *memory, uint64_t base,
			  const Elf64_Phdr *segment, struct buffer *out)
{
	uint8_t notes[MAX_NOTES_SIZE];
	size_t size = MIN(segment->p_filesz, sizeof(notes));
	if (!memory_read(memory, base + segment->p_offset, notes, size))
		return false;

	struct cursor c = cursor_over(bytes_of(notes, size), false);
	for (struct elf_note note;
	     !out->size && elf_next_note(&c, segment->p_align == 8 ? 8 : 4, &note);)
		if (note.type == NT_GNU_BUILD_ID && elf_note_is_from(&note, "GNU"))
			buffer_append(out, note.body.data, note.body.size);
	return true;
}

int elf_identify(const struct symd_memory *memory, uint64_t base, struct elf_identity *ret)
{
	struct elf_header header;
	int r = elf_read_header(memory, base, &header);
	if (r < 0)
		return r;

	ret->is_whole = true;
	for (uint32_t i = 0; i < MIN(header.segment_count, MAX_MODULE_SEGMENTS); i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(memory, base, &header, i, &segment))
			return -ENODATA;
		if (segment.p_type == PT_LOAD)
			buffer_append(&ret->layout, &segment, sizeof(segment));
		if (segment.p_type == PT_NOTE)
			ret->is_whole &= find_build_id(memory, base, &segment, &ret->build_id);
	}
	return ret->build_id.failed || ret->layout.failed ? -ENOMEM : 0;
}
