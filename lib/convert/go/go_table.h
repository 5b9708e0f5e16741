/* The function table that Go's runtime keeps for its own tracebacks, and that therefore survives
 * stripping. Its definition is runtime/symtab.go; this reads the layouts of Go 1.18 and later. */
#pragma once

#include "convert/elf/image.h"

struct go_table {
	bool big_endian;
	bool has_start_lines; /* since Go 1.20, which also changed the record of an inlined call */
	uint8_t instruction_size;
	uint64_t text_addr;
	size_t function_count;
	struct bytes names;
	struct bytes unit_files; /* offsets in `paths` */
	struct bytes paths;
	struct bytes programs;  /* each gives one value for every address of a function */
	struct bytes functions; /* their directory, and then their records */
	struct bytes extras;    /* holds the inlined calls; empty if it could not be found */
};

/* Whether Go made the binary, which may be NULL. */
bool go_table_expected(const struct image *binary);
/* The table borrows from the binary. Fails with ENOENT if there is none that we can read. */
int go_table_open(const struct image *binary, struct go_table *ret, struct symd_error *err);

enum go_function_flag {
	GO_TOP_FRAME = 1 << 0, /* Go's own tracebacks end here */
	GO_WRITES_SP = 1 << 1, /* in a way that the sizes of its frame do not show */
};

struct go_function {
	const struct go_table *table;
	const char *name;
	uint64_t elf_addr;
	uint32_t room;       /* the distance to the next function, padding included */
	uint32_t start_line; /* 0 if unknown */
	uint32_t first_file; /* where its unit's part of `unit_files` starts */
	/* Offsets in `programs`; 0 for none. */
	uint32_t frame_program, file_program, line_program, call_program;
	uint32_t calls; /* an offset in `extras`, or UINT32_MAX */
	uint8_t flags;  /* enum go_function_flag */
};

/* Function number `index`, in address order. False if its record is damaged. */
bool go_function_read(const struct go_table *table, size_t index, struct go_function *ret);
/* Without padding; 0 for a function that has no lines, such as one written in C. */
uint32_t go_function_size(const struct go_function *function);

/* From `offset` in the function on, the stack pointer is `size` bytes lower than on entry. */
struct go_frame_size {
	uint64_t offset;
	int32_t size;
};

typedef ARRAY(struct go_frame_size) go_frame_size_array;

/* Replaces `sizes`, of which the last only marks the end. False when memory ran out. */
bool go_function_frame_sizes(const struct go_function *function, go_frame_size_array *sizes);

#define GO_NO_CALL UINT32_MAX

/* It holds from `offset` in the function up to the next row. */
struct go_row {
	uint64_t offset;
	const char *path; /* NULL if unknown */
	uint32_t line;
	uint32_t call; /* the innermost inlined call, or GO_NO_CALL */
};

typedef ARRAY(struct go_row) go_row_array;

/* Replaces `rows`, of which the last only marks the end. False when memory ran out. */
bool go_function_rows(const struct go_function *function, go_row_array *rows);

struct go_call {
	const char *callee;
	uint32_t start_line; /* of the callee; 0 if unknown */
	/* Of an instruction whose row has the position of the call, and the call around it. */
	uint32_t site_offset;
};

/* False if the function has no such call, or its record is damaged. */
bool go_function_call(const struct go_function *function, uint32_t call, struct go_call *ret);
