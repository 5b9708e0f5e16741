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

/* A call or a tail call. With neither a target's address nor its name, it may lead anywhere. */
struct symd_call_site {
	uint64_t elf_addr;    /* or SYMD_NO_ADDRESS */
	uint64_t target_addr; /* the entry of a function of this module, or SYMD_NO_ADDRESS */
	/* A symbol, if another module defines the target or may take its place; or NULL. */
	const char *target_name;
	uint32_t flags; /* SYMD_RETURN_ADDRESS, unless `elf_addr` is that of the instruction */
};

struct symd_call_sites {
	uint64_t entry_addr; /* of the function that holds the address, or SYMD_NO_ADDRESS */
	const struct symd_call_site *sites;
	uint32_t site_count;
	uint32_t has_dwarf; /* without it, nothing is known */
};

struct symd_segment {
	uint64_t elf_addr;
	uint64_t memory_size;
	uint64_t file_offset;
	uint64_t file_size; /* 0 if the index was built from a debug file alone */
	uint32_t flags;     /* the ELF p_flags */
};

#endif
