/* Questions to a module's load segments, which both its symbols and its unwind part hold. */
#pragma once

#include "model/model.h"

static inline bool segments_hold(const struct symd_segment *segments, size_t count,
				 uint64_t elf_addr)
{
	for (size_t i = 0; i < count; i++)
		if (elf_addr - segments[i].elf_addr < segments[i].memory_size)
			return true;
	return false;
}

/* False unless a segment holds `file_offset`. */
static inline bool segments_offset_to_addr(const struct symd_segment *segments, size_t count,
					   uint64_t file_offset, uint64_t *ret_elf_addr)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t within = file_offset - segments[i].file_offset;
		if (within < segments[i].file_size) {
			*ret_elf_addr = segments[i].elf_addr + within;
			return true;
		}
	}
	return false;
}
