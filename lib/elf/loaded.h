/* What the start of a binary tells, which is all that a process maps of its headers and all that a
 * core keeps. */
#pragma once

#include "elf/header.h"
#include "elf/mapped_path.h"

/* What tells one build from another. */
struct elf_identity {
	struct buffer build_id;    /* empty if it has none */
	struct buffer go_build_id; /* likewise */
	struct buffer layout;      /* its load segments, which stripping leaves alone */
	bool has_all_notes;        /* so an empty build id means that there is none */
};

void elf_identity_clear(struct elf_identity *identity);
/* Of a file, and of the module that is loaded at `base`. They fail as elf_read_header() does, or
 * with ENOMEM. Clear `ret` in any case. */
int elf_identify_file(int fd, struct elf_identity *ret);
int elf_identify_bytes(struct bytes file, struct elf_identity *ret);
int elf_identify_loaded(struct symd_memory memory, uint64_t base, struct elf_identity *ret);

static inline bool elf_identity_has_id(const struct elf_identity *identity)
{
	return identity->build_id.size || identity->go_build_id.size;
}

/* Where in its file the code lies that belongs at `runtime_addr`, by the segments of the module
 * that is loaded at `base`. False if no code of that module belongs there. */
bool elf_locate_code(struct symd_memory memory, uint64_t base, uint64_t runtime_addr,
		     uint64_t *ret_file_offset);
