/* What fuzz targets share. Whatever must hold is asserted, so that a fault ends the program. */
#pragma once

#include <assert.h>

#include "convert/convert.h"
#include "index/index.h"

/* Each target defines this, and returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A nameless file that holds the bytes, at its start. */
int file_holding(struct bytes bytes);
void read_file(const char *path, struct buffer *out);

/* A host that has no files, and one thread. */
extern const struct convert_host lone_host;

/* Converts an ELF file to the parts of `kinds`. Each that comes of it must be valid, and is probed.
 */
void convert_and_probe(const struct convert_host *host, struct bytes elf, uint32_t kinds);
/* Likewise for a tiny real module, with `contents` in place of one section. */
void convert_with_section(const char *name, struct bytes contents, uint32_t kinds);

/* Looks up in the validated parts of `index`, in every way, and reads all that comes back. Returns
 * a hash of that, or 0 if memory ran out. */
uint64_t probe_index(struct symd_module *index);
