/* ELF's headers, from a file or from a process's memory, in any class and byte order. Each is
 * handed out in its 64-bit form, in the host's order.
 *
 * libelf is not used: it reads only whole files, not memory through a callback, and libsymd needs
 * nothing but the C library. */
#pragma once

#include <elf.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"
#include "model/model.h"

struct elf_file {
	struct symd_memory memory;
	uint64_t base; /* where the file starts in `memory` */
	bool big_endian;
	uint8_t word_size;
	Elf64_Ehdr header;
	/* Use these rather than the header's fields, which large files overflow. */
	uint32_t segment_count;
	uint64_t section_count;
	uint32_t names_index; /* of the section that holds the sections' names */
};

/* Memory whose addresses are offsets into the file `*fd`, or into `bytes`. */
struct symd_memory memory_of_file(const int *fd);
struct symd_memory memory_of_bytes(struct bytes bytes);

/* Returns 0, -ENODATA if no whole header can be read at `base`, or -ENOEXEC if it is not ELF. */
int elf_read_header(struct symd_memory memory, uint64_t base, struct elf_file *ret);

/* The size of one entry in each table. */
size_t elf_segment_size(const struct elf_file *elf);
size_t elf_section_size(const struct elf_file *elf);

/* False if the entry cannot be read. The index is not checked against the count. */
bool elf_read_segment(const struct elf_file *elf, uint64_t index, Elf64_Phdr *ret);
bool elf_read_section(const struct elf_file *elf, uint64_t index, Elf64_Shdr *ret);

/* Where the file ends, by its headers. If it is not all there yet, the rest may put that later. */
uint64_t elf_extent(const struct elf_file *elf);

/* A cursor over `size` bytes of the file, which has overrun if they cannot be read. It points into
 * the memory if that is at hand. Otherwise the first `limit` of them replace what `copy` holds; so
 * `copy` may be NULL with memory_of_bytes(). */
struct cursor elf_read_range(const struct elf_file *elf, uint64_t offset, uint64_t size,
			     size_t limit, struct buffer *copy);
