/* The little of ELF that libsymd reads itself: headers and notes, from a file or a process. Only
 * little-endian ELF is read, since no other can be unwound. */
#pragma once

#include <elf.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "model/model.h"

struct elf_header {
	uint8_t word_size;
	uint16_t type;
	uint16_t machine;
	uint64_t entry;
	uint64_t segments_offset;
	uint32_t segment_count;
	size_t segment_size;
};

/* A `struct symd_memory` whose addresses are offsets into the file `*fd`. */
struct symd_memory memory_of_file(const int *fd);

/* `base` is where the file starts in `memory`. Returns 0, -ENODATA if it cannot be read there,
 * -ENOEXEC if it is not ELF, or -ENOTSUP if it is big-endian. */
int elf_read_header(const struct symd_memory *memory, uint64_t base, struct elf_header *ret);
bool elf_read_segment(const struct symd_memory *memory, uint64_t base,
		      const struct elf_header *header, uint32_t index, Elf64_Phdr *ret);

/* Where in its file the code lies that belongs at `runtime_addr`, by the segments of the module
 * that is loaded at `base`. False if no code of that module belongs there. */
bool elf_locate_code(const struct symd_memory *memory, uint64_t base, uint64_t runtime_addr,
		     uint64_t *ret_file_offset);

struct elf_note {
	uint32_t type;
	struct bytes name; /* with its NUL */
	struct bytes body;
};

/* False at the end, and at a note that is cut short. */
bool elf_next_note(struct cursor *c, size_t alignment, struct elf_note *ret);

static inline bool elf_note_is_from(const struct elf_note *note, const char *owner)
{
	return bytes_equal(note->name, bytes_of(owner, strlen(owner) + 1));
}

/* What tells one build from another by the start of its file, which is all that a core keeps. */
struct elf_identity {
	struct buffer build_id; /* empty if it has none */
	struct buffer layout;   /* its segments, which stripping leaves alone */
	bool is_whole;          /* all of its segment headers and notes could be read */
};

void elf_identity_clear(struct elf_identity *identity);
/* Fails as elf_read_header() does, or with ENOMEM. */
int elf_identify(const struct symd_memory *memory, uint64_t base, struct elf_identity *ret);
