/* How libsymd hands a jitdump's unwinding records to the converter: as an ELF file with zeros for
 * code, and one section that holds the records back to back. */
#pragma once

#include "base/buffer.h"

#define JIT_FRAMES_SECTION ".symd.jit_frames"
/* The ELF address at which the code starts. */
#define JIT_FRAMES_BASE 0x1000

/* The record's .eh_frame follows. It takes itself to lie after the code, at a multiple of this. */
#define JIT_FRAMES_ALIGNMENT 8

struct jit_frames_header {
	uint64_t elf_addr; /* that the code is given in this file */
	uint32_t code_size;
	uint32_t eh_frame_size;
};

/* Fills the empty `out` with such a file, for a 64-bit machine of our own byte order. */
void jit_frames_write(struct buffer *out, uint16_t machine, struct bytes records,
		      uint64_t code_size);
