/* An ELF file, with the facts about its sections and segments gathered once. */
#pragma once

#include <gelf.h>

#include "base/array.h"
#include "base/bytes.h"
#include "base/error.h"

struct image_section {
	const char *name;
	GElf_Shdr header;
	struct bytes stored; /* as it lies in the file, perhaps compressed; empty for NOBITS */
};

struct image {
	Elf *elf;
	struct bytes file;
	bool file_backed; /* its pages can be dropped, and come back from the file */
	GElf_Ehdr header;
	bool big_endian;
	uint8_t address_size;
	ARRAY(struct image_section) sections; /* by section index */
	ARRAY(GElf_Phdr) segments;
	struct bytes build_id; /* empty if it has none */
	/* It holds the code, at the offsets from which that is loaded; a debug-only file does not.
	 */
	bool is_binary;
};

/* Maps the file; `fd` stays the caller's. Fails with ENOEXEC unless it is whole, usable ELF. */
int image_open(int fd, struct image **ret, struct error *err);
void image_close(struct image *image);
DEFINE_OWNED(image, image_close);

/* The section of that name, if it has contents. ".debug_x" also finds ".zdebug_x". */
const struct image_section *image_find_section(const struct image *image, const char *name);
/* The first section of that SHT_ type, if it has contents. */
const struct image_section *image_find_type(const struct image *image, uint32_t type);
/* The first segment of that PT_ type. */
const GElf_Phdr *image_find_segment(const struct image *image, uint32_t type);

/* What the binary loads from `elf_addr` to the end of its segment; empty if nothing. */
struct bytes image_loaded_at(const struct image *image, uint64_t elf_addr);
