#include "elf/notes.h"

#include <limits.h>

/* Room for the longest build id and the notes beside it. */
#define MAX_NOTES_COPY ((size_t)2 * BUILD_ID_MAX_SIZE)
#define NOTE_GO_BUILD_ID 4
#define DEBUG_LINK_SECTION ".gnu_debuglink"
/* objcopy adds the debug link last, or just before the symbol and string tables. */
#define LAST_SECTIONS 16

static void skip_padding(struct cursor *c, const uint8_t *start, uint64_t alignment)
{
	size_t size = (size_t)(c->at - start);
	cursor_skip(c, MIN(align_up(size, alignment == 8 ? 8 : 4) - size, cursor_left(c)));
}

bool elf_next_note(struct cursor *c, uint64_t alignment, struct elf_note *ret)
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

struct bytes elf_build_id_in_notes(struct cursor notes, uint64_t alignment)
{
	for (struct elf_note note; elf_next_note(&notes, alignment, &note);)
		if (note.type == NT_GNU_BUILD_ID && elf_note_is_from(&note, "GNU"))
			return note.body;
	return (struct bytes){0};
}

struct cursor elf_read_notes(const struct elf_file *elf, uint64_t offset, uint64_t size,
			     struct buffer *copy)
{
	return elf_read_range(elf, offset, size, MAX_NOTES_COPY, copy);
}

struct bytes elf_build_id_in_sections(const struct elf_file *elf, struct buffer *copy)
{
	struct bytes id = {0};
	Elf64_Shdr section;
	for (uint64_t i = 0;
	     !id.size && i < elf->section_count && elf_read_section(elf, i, &section); i++)
		if (section.sh_type == SHT_NOTE)
			id = elf_build_id_in_notes(
				elf_read_notes(elf, section.sh_offset, section.sh_size, copy),
				section.sh_addralign);
	return id;
}

struct bytes elf_build_id_in_segments(const struct elf_file *elf, struct buffer *copy)
{
	struct bytes id = {0};
	Elf64_Phdr segment;
	for (uint32_t i = 0;
	     !id.size && i < elf->segment_count && elf_read_segment(elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			id = elf_build_id_in_notes(
				elf_read_notes(elf, segment.p_offset, segment.p_filesz, copy),
				segment.p_align);
	return id;
}

struct bytes elf_go_build_id_in_notes(struct cursor notes)
{
	/* Go pads its name to four bytes. Its ids are hashes with slashes between them. */
	for (struct elf_note note; elf_next_note(&notes, 4, &note);)
		if (note.type == NOTE_GO_BUILD_ID && bytes_equal(note.name, bytes_of("Go\0", 4)) &&
		    note.body.size && memchr(note.body.data, '/', note.body.size))
			return note.body;
	return (struct bytes){0};
}

struct bytes elf_build_id_at(const struct elf_file *elf, uint64_t offset, struct buffer *copy)
{
	struct cursor header = elf_read_notes(elf, offset, sizeof(Elf64_Nhdr), copy);
	uint64_t name_size = cursor_u32(&header);
	uint64_t size = sizeof(Elf64_Nhdr) + align_up(name_size, 4) + cursor_u32(&header);
	return elf_build_id_in_notes(elf_read_notes(elf, offset, size, copy), 4);
}

struct elf_debug_link elf_parse_debug_link(struct cursor contents)
{
	const char *name = cursor_string(&contents);
	cursor_skip(&contents, 3 - strlen(name) % 4);
	uint32_t crc = cursor_u32(&contents);
	return (struct elf_debug_link){.name = contents.overrun ? "" : name, .crc = crc};
}

struct elf_debug_link elf_read_debug_link(const struct elf_file *elf, struct buffer *copy)
{
	Elf64_Shdr names;
	Elf64_Shdr section;
	uint64_t count = elf_read_section(elf, elf->names_index, &names) ? elf->section_count : 0;
	for (uint64_t i = count;
	     i > count - MIN(count, LAST_SECTIONS) && elf_read_section(elf, --i, &section);) {
		if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_ALLOC))
			continue;
		struct cursor name = elf_read_range(elf, names.sh_offset + section.sh_name,
						    sizeof(DEBUG_LINK_SECTION), PATH_MAX, copy);
		if (strcmp(cursor_string(&name), DEBUG_LINK_SECTION) == 0)
			return elf_parse_debug_link(elf_read_range(
				elf, section.sh_offset, section.sh_size, PATH_MAX, copy));
	}
	return (struct elf_debug_link){.name = ""};
}
