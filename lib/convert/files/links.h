/* The sections by which one file of a module names another. */
#pragma once

#include "convert/elf/image.h"
#include "elf/notes.h"
#include "index/wanted.h"

/* `binary` may be NULL. */
struct elf_debug_link links_find_debug(const struct image *binary);

/* Whether `image` refers to a file in which dwz put what several debug files share, by
 * .gnu_debugaltlink or by DWARF 5's .debug_sup. */
bool links_find_dwz(const struct image *image, struct wanted *ret);

/* Reads .debug_sup, which is in both files. False unless `image` is the one that was asked for. */
bool links_read_supplement(const struct image *image, bool is_supplement, struct wanted *ret);
