/* Which code a file describes, and which contents it has. */
#pragma once

#include "convert/elf/image.h"
#include "index/origin.h"

/* All zeros for a file without a build id, which is known by its whole contents. */
struct code_fingerprint image_fingerprint(const struct image *image);

/* Whether the functions of `debug` start where the binary's unwind table says that none does. Two
 * orders of the same functions have one layout, so only this tells their debug files apart. */
bool image_contradicts(const struct image *binary, const struct image *debug);

/* A hash of a section as it is stored. */
uint64_t section_digest(const struct image *image, const struct image_section *section);
