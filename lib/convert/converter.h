/* What it takes to build one kind of part. convert.c has the table of these. */
#pragma once

#include "convert/files/files.h"

struct part_converter {
	/* The INPUT_ bits that these files would give. With it, `write` runs only if the part will
	 * improve, and gets `previous` only if that has something to keep. Without it, `write`
	 * decides. */
	uint32_t (*inputs)(struct module_files *files);
	/* Adds the part's chunks. Returns 1, or 0 if it cannot improve on `previous`. */
	int (*write)(const struct convert_job *job, struct symd_error *err);
	/* Those whose sizes tell the cost, without their ".". NULL ends them. */
	const char *const *sections;
};

extern const struct part_converter symbols_converter;
extern const struct part_converter lines_converter;
extern const struct part_converter unwind_converter;

/* Writes the loaded segments as a chunk. A debug-only file's offsets are its own and not the
 * binary's, so they are left out. */
void converter_write_segments(const struct image *image, struct part_writer *writer);
