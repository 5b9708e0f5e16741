/* Builds the unwind part. Either of `binary` and `debug` may be NULL, and they may be one image.
 * `embedded` is the binary's MiniDebugInfo, or NULL. */
#pragma once

#include "convert/elf/image.h"
#include "index/unwind.h"

/* The INPUT_ bits that these files would give. */
uint32_t unwind_inputs(const struct image *binary, const struct image *debug);

/* Adds the part's chunks and sets the header's `inputs`; the caller starts and finishes the writer.
 * `previous` is the module's validated part, or NULL: its rows are carried over for the kept
 * inputs. CFI that cannot be read costs only itself, and leaves a note. */
int convert_unwind(const struct image *binary, const struct image *debug,
		   const struct image *embedded, const struct unwind_part *previous,
		   uint32_t kept_inputs, struct part_writer *writer, struct symd_error *err);
