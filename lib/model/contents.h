/* What a module holds, as searches and listings give it. Part of symd.h. */
#ifndef SYMD_CONTENTS_H
#define SYMD_CONTENTS_H

#include <stddef.h>
#include <stdint.h>

struct symd_match {
	size_t name_index;
	uint64_t elf_addr;
	uint64_t size;
	const char *version; /* or NULL */
};

/* A symbol that is neither function nor object is a label. */
enum symd_symbol_flag {
	SYMD_SYMBOL_FUNCTION = 1 << 0,
	SYMD_SYMBOL_OBJECT = 1 << 1,
	SYMD_SYMBOL_GLOBAL = 1 << 2,
	SYMD_SYMBOL_WEAK = 1 << 3,
};

struct symd_symbol {
	size_t range_index;
	const char *name;
	const char *version; /* or NULL */
	uint64_t elf_addr;
	uint64_t size;
	uint32_t flags; /* enum symd_symbol_flag */
};

/* Compilers differ in what a discriminator means. */
enum symd_compiler {
	SYMD_COMPILER_UNKNOWN,
	SYMD_COMPILER_GCC,
	SYMD_COMPILER_LLVM, /* clang, rustc and others */
	SYMD_COMPILER_GO,
};

/* A part of a range, all of whose addresses have one answer. */
struct symd_row {
	size_t range_index;
	uint64_t start;
	uint64_t end;
	uint32_t compiler; /* enum symd_compiler: which one made its function */
};

struct symd_stack_size {
	uint64_t elf_addr;                 /* of a function */
	uint64_t size;                     /* of its stack frame, in bytes */
	const struct symd_symbol *symbols; /* the function and its aliases; there may be none */
	size_t symbol_count;
};

struct symd_segment {
	uint64_t elf_addr;
	uint64_t memory_size;
	uint64_t file_offset;
	uint64_t file_size; /* 0 if the index was built from a debug file alone */
	uint32_t flags;     /* the ELF p_flags */
};

#endif
