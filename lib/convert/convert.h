/* ELF files in, parts out. This is all that a program needs to include. */
#pragma once

#include "convert/excerpt.h"
#include "convert/files/host.h"
#include "convert/names/demangle.h"

/* How many bytes, once inflated, a part would be built from: a measure of its time and memory. */
uint64_t convert_cost(struct module_files *files, enum part_kind kind);

/* Writes a symbols, lines or unwind part to the empty file `fd`. `previous` is the module's
 * present, validated part of that kind, or NULL; what it has from files that are gone is kept.
 * Returns 1, or 0 with no part written if these files cannot improve on `previous`. Fails with
 * ENOENT if the host has no file of the module at all. */
int convert_part(struct module_files *files, enum part_kind kind, const struct part *previous,
		 int fd, struct symd_error *err);
