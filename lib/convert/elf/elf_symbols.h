/* The symbols of .symtab and .dynsym, and names for the PLT's stubs, which have none. */
#pragma once

#include "convert/builders/symbol_list.h"
#include "convert/elf/image.h"

/* Adds the symbols of one of the image's two tables that name something loaded. `binary`, which may
 * be NULL, supplies PowerPC64's function descriptors. False when memory ran out. */
bool elf_symbols_add(const struct image *image, const struct image_symbols *table,
		     const struct image *binary, struct symbol_list *list);

/* Adds "name@plt" for each stub. The list must hold the module's other symbols already, which name
 * the stubs of its own indirect functions. False when memory ran out. */
bool plt_symbols_add(const struct image *binary, struct symbol_list *list);
