/* Core files as Linux and gdb write them. They are read, never mapped: one may shrink under us. */
#pragma once

#include "snapshot/snapshot.h"

/* The reader of dump.c's table. */
int core_read(struct snapshot *snapshot, uint64_t file_size, struct symd_error *err);

/* qemu's cores name no files, but the entry point tells where the program was loaded. For a
 * snapshot that `lacks_paths`, this adds the regions and module of the ELF file `fd`. */
int core_place_program(struct snapshot *snapshot, int fd, const char *path, struct symd_error *err);
