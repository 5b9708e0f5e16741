/* The name that a binary records for its debug file. A part that lacks that file says the name
 * itself; this is for one that lacks something else, and needs the debug file to be rebuilt. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* False if `fd` is not an ELF file with a .gnu_debuglink section. */
bool read_debug_link(int fd, char name[NAME_MAX + 1]);
