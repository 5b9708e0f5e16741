/* Addresses to ask about, and what can become of them. Part of symd.h. */
#ifndef SYMD_ADDRESS_H
#define SYMD_ADDRESS_H

#include <stdint.h>

/* An executable, a shared library or a debug-only file. */
struct symd_module;

enum symd_address_flag {
	/* An offset into the binary: runtime address - start of mapping + offset of mapping. */
	SYMD_FILE_OFFSET = 1 << 0,
	/* It was found on a stack, so the answer is for the call just before it. */
	SYMD_RETURN_ADDRESS = 1 << 1,
	/* An address of data: only its symbol is looked up, and it gets no frames. */
	SYMD_DATA = 1 << 2,
};

struct symd_address {
	struct symd_module *module;
	uint64_t address; /* as the ELF file's own tables give it, unless the flags say otherwise */
	uint32_t flags;   /* enum symd_address_flag */
};

/* The ELF addresses [start, end). */
struct symd_range {
	uint64_t start;
	uint64_t end;
};

/* What became of an address, or of a module. */
enum symd_status {
	SYMD_OK,
	SYMD_NO_SYMBOL,      /* inside the module, but no symbol or function covers it */
	SYMD_OUTSIDE_MODULE, /* in none of the module's load segments */
	SYMD_UNKNOWN_MODULE, /* nothing is known under the build id */
	SYMD_NEEDS_FILE,     /* the rest of the answer needs a file that nobody has offered */
	SYMD_PENDING,        /* the rest is still being built */
	SYMD_FAILED,         /* the rest could not be built */
};

#endif
