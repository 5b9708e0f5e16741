/* Notes, and what a file records of itself: its build id and its debug link. */
#pragma once

#include "elf/header.h"

struct elf_note {
	uint32_t type;
	struct bytes name; /* with its NUL */
	struct bytes body;
};

/* False at the end, and at a note that is cut short. */
bool elf_next_note(struct cursor *c, uint64_t alignment, struct elf_note *ret);

static inline bool elf_note_is_from(const struct elf_note *note, const char *owner)
{
	return bytes_equal(note->name, bytes_of(owner, strlen(owner) + 1));
}

/* elf_read_range() for a section or segment of notes that may hold a build id. */
struct cursor elf_read_notes(const struct elf_file *elf, uint64_t offset, uint64_t size,
			     struct buffer *copy);

/* These give the GNU build id, or no bytes. It lies in the notes, in the file's memory or in
 * `copy`, as with elf_read_range(). */
struct bytes elf_build_id_in_notes(struct cursor notes, uint64_t alignment);
/* Ask the sections first: an object has no segments, and those of a debug-only file describe
 * another file. Only the segments are in a process's memory. */
struct bytes elf_build_id_in_sections(const struct elf_file *elf, struct buffer *copy);
struct bytes elf_build_id_in_segments(const struct elf_file *elf, struct buffer *copy);

/* The Go build id, which is text; or no bytes. A constant that a build system has put in its place,
 * such as Bazel's "redacted", does not count. */
struct bytes elf_go_build_id_in_notes(struct cursor notes);
/* The GNU build id in the one note at `offset`, or no bytes. Go's linker leaves that of its -B flag
 * out of PT_NOTE, and puts it right behind. */
struct bytes elf_build_id_at(const struct elf_file *elf, uint64_t offset, struct buffer *copy);

/* What .gnu_debuglink says of the debug file. */
struct elf_debug_link {
	const char *name; /* empty if there is no link */
	uint32_t crc;
};

/* From the section's contents, into which the name points. */
struct elf_debug_link elf_parse_debug_link(struct cursor contents);
/* From the file; the name points where a build id would. */
struct elf_debug_link elf_read_debug_link(const struct elf_file *elf, struct buffer *copy);
