/* Makes up the tables that some kinds of ELF file lack, so that the converters see one kind. */
#pragma once

#include "convert/elf/image.h"

/* Gives addresses to the sections of a relocatable file, segments to a file without program
 * headers, and sections to one without section headers. False when memory ran out. */
bool layout_complete(struct image *image);
