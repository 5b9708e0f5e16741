/* A snapshot from a file, in any of the formats of dump.c's table. */
#pragma once

#include "snapshot/snapshot.h"

/* The snapshot keeps a duplicate of `fd`, from which its memory is read when asked for. Fails with
 * ENOEXEC unless the file is an uncompressed dump with at least one thread. */
int dump_read(int fd, struct snapshot **ret, struct symd_error *err);
