/* Names the stubs of a binary's procedure linkage tables, which have no symbols. */
#pragma once

#include "convert/builders/symbol_list.h"
#include "convert/elf/image.h"

/* Adds "name@plt" for each stub. The list must hold the module's other symbols already, which name
 * the stubs of its own indirect functions. False when memory ran out. */
bool plt_symbols_add(const struct image *binary, struct symbol_list *list);
