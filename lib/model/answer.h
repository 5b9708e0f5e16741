/* What is at an address: its symbol and its source frames. Part of symd.h. */
#ifndef SYMD_ANSWER_H
#define SYMD_ANSWER_H

#include <stdint.h>

enum symd_symbolize_flag {
	/* Only what the symbol tables give, which is ready in milliseconds. */
	SYMD_NO_LINES = 1 << 0,
	/* Turn linkage names into source names: of C++, Rust, D, Fortran, Ada and OCaml. */
	SYMD_DEMANGLE = 1 << 1,
	/* Keep each answer's ELF address, for symd_result_elf_addrs(). */
	SYMD_ELF_ADDRESSES = 1 << 2,
	/* Demangle, and leave out parameters, template arguments and return types. */
	SYMD_SHORT_NAMES = 1 << 3,
	/* Give as a frame's file the one that its `start_line` is in. */
	SYMD_START_FILES = 1 << 4,
};

/* In place of an address that is not known. */
#define SYMD_NO_ADDRESS UINT64_MAX

/* What is unknown is NULL or 0. Strings are bytes from the file, and need not be UTF-8. */
struct symd_frame {
	const char *function;
	const char *file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator; /* as DWARF has it; clang packs several values into one */
	uint32_t start_line;    /* where the function is declared */
};

struct symd_answer {
	/* From the innermost inlined function to the physical one. */
	const struct symd_frame *frames;
	uint32_t frame_count;
	uint32_t status; /* enum symd_status */
	/* The ELF symbol that covers the address, or NULL. */
	const char *symbol_name;
	uint64_t symbol_start;
	uint64_t symbol_size;
	/* Why the answer is missing or what it lacks, or NULL. */
	const char *reason;
};

#endif
