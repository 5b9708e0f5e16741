/* DW_FORM_LLVM_addrx_offset is an index into .debug_addr and then a 4-byte offset. libdw 0.188 does
 * not know its size, and so can read no entry past one. But the same bytes also read as two
 * attributes of standard forms, so the abbreviations are rewritten to say that. */
#pragma once

#include "convert/elf/stream.h"

/* The attribute that then holds the offset of DW_AT_low_pc, or of a call site's address. DWARF
 * leaves this code unused. */
#define AT_CODE_LOW_PC_OFFSET 0x75

/* How large abbreviations of that size can get. */
static inline size_t address_offsets_room(size_t size)
{
	return size + size / 3;
}

/* Rewrites the abbreviations in place, if they use the form, and points the units at their new
 * offsets. For that it waits for `stream`, which may be NULL. Returns whether it did, or -ENOMEM.
 */
int address_offsets_split(struct bytes *tables, struct bytes units, bool big_endian,
			  struct section_stream *stream);
