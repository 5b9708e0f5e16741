/* What it takes to build one kind of part. convert.c has the table of these. */
#pragma once

#include "convert/files/files.h"

struct part_converter {
	/* The INPUT_ bits that these files would give. With it, `write` runs only if the part may
	 * improve, and gets `previous` only if that has something to keep. Without it, `write`
	 * decides and grades. */
	uint32_t (*inputs)(struct module_files *files);
	/* With `inputs`: which of them make up each source, and its substance in these files. */
	uint32_t source_inputs[SOURCE_COUNT];
	void (*grade)(struct module_files *files, struct part_writer *writer);
	/* Adds the part's chunks. Returns 1, or 0 if it cannot improve on `previous`. */
	int (*write)(const struct convert_job *job, struct symd_error *err);
	/* Those that it reads, without their ".". They tell the cost and make up the digest. NULL
	 * ends them. */
	const char *const *sections;
	bool skips_poorer_symtab; /* the binary's, if the debug file has a better one */
};

extern const struct part_converter symbols_converter;
extern const struct part_converter lines_converter;
extern const struct part_converter unwind_converter;
extern const struct part_converter calls_converter;

/* Writes the loaded segments as a chunk. A debug-only file's offsets are its own and not the
 * binary's, so they are left out. */
void converter_write_segments(const struct image *image, struct part_writer *writer);
