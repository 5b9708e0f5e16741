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
