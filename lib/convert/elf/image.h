/* An ELF file, with the facts about its sections and segments gathered once. */
#pragma once

#include <gelf.h>

#include "base/error.h"
#include "base/spans.h"
#include "elf/sym_header.h"

/* LLVM's compact relocations, which glibc 2.36 does not have yet. */
#define SECTION_TYPE_CREL 0x40000014

struct image_section {
	const char *name;
	GElf_Shdr header;
	struct bytes stored; /* as it lies in the file, perhaps compressed; empty for NOBITS */
	const struct image_section *relocations; /* those for it, in a relocatable file */
};

struct image_symbols {
	Elf_Data *entries;
	Elf_Data *section_indexes; /* for a file with more than 65,279 sections */
	struct bytes strings;
	size_t count;
	bool lacks_locals; /* of a .symtab: the static functions were stripped from it */
};

struct image {
	Elf *elf;
	struct bytes file;
	int fd;           /* of the mapped file, or -1 */
	void *allocation; /* holds `file` if that was inflated; otherwise it is mapped */
	GElf_Ehdr header;
	bool big_endian;
	uint8_t address_size;
	/* By section index. A file without section headers gets those of its dynamic symbols. */
	ARRAY(struct image_section) sections;
	/* A file without program headers gets a segment for each loaded section. */
	ARRAY(GElf_Phdr) segments;
	struct image_symbols symtab;
	struct image_symbols dynsym;
	struct bytes build_id; /* empty if it has none */
	/* It holds the code, at the offsets that are loaded; a debug-only file does not. */
	bool is_binary;
	struct sym_header *sym; /* if it is not ELF, but Breakpad's symbol file; or NULL */
};

/* Maps the file, or inflates one that xz, zstd or gzip has packed; `fd` stays the caller's. Fails
 * with ENOEXEC unless it is whole, usable ELF or a Breakpad symbol file. */
int image_open(int fd, struct image **ret, struct symd_error *err);
/* Likewise for a packed file in memory. */
int image_open_packed(struct bytes packed, struct image **ret, struct symd_error *err);
void image_close(struct image *image);
DEFINE_OWNED(image, image_close);

/* A step of opening, so that the converters see one kind of file. Gives addresses to the sections
 * of a relocatable file, segments to a file without program headers, and sections to one without
 * section headers. False when memory ran out. */
bool image_complete_layout(struct image *image);

/* Another step: returns 1 if it has read the file as Breakpad's, and 0 if it is not that. */
int image_read_sym(struct image *image, struct symd_error *err);
/* The size of such a file's one segment, which opening leaves out: it takes reading all of it. */
uint64_t image_measure_sym(const struct image *image);

/* The section of that name, if it has contents. ".debug_x" also finds ".zdebug_x". */
const struct image_section *image_find_section(const struct image *image, const char *name);
/* The first section of that SHT_ type, if it has contents. */
const struct image_section *image_find_type(const struct image *image, uint32_t type);
/* The first segment of that PT_ type. */
const GElf_Phdr *image_find_segment(const struct image *image, uint32_t type);

/* Where its first load segment lies, from which Breakpad counts; or 0. */
static inline uint64_t image_base(const struct image *image)
{
	const GElf_Phdr *first = image_find_segment(image, PT_LOAD);
	return first ? first->p_vaddr : 0;
}

/* Accepts NULL. */
bool image_has_dwarf(const struct image *image);
/* The executable sections, sorted and disjoint. False when memory ran out. */
bool image_list_code(const struct image *image, span_array *ret);

/* What the binary loads from `elf_addr` to the end of its segment; empty if nothing. */
struct bytes image_loaded_at(const struct image *image, uint64_t elf_addr);

/* The value of the binary's dynamic entry of that DT_ tag; 0 if it has none. */
uint64_t image_dynamic_value(const struct image *image, uint64_t tag);

/* Symbol number `index`, with its value made an ELF address, and its section; NULL for a symbol
 * that is undefined, absolute or common. False if there is none. Any thread may call it. */
bool image_read_symbol(const struct image *image, const struct image_symbols *table, size_t index,
		       GElf_Sym *ret, const struct image_section **ret_section);

/* Where the code of a function pointer starts: ARM marks Thumb code in the lowest bit. */
static inline uint64_t image_code_addr(const struct image *image, uint64_t pointer)
{
	return image->header.e_machine == EM_ARM ? pointer & ~(uint64_t)1 : pointer;
}
