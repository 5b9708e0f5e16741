/* Whole files that are stored packed: kernel modules, and the ELF file inside MiniDebugInfo. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Whether it starts like the output of xz, zstd or gzip. */
bool is_packed_file(struct bytes file);
/* Fails with ENOEXEC if it is damaged, and EFBIG if it would inflate to more than 4 GiB. */
int inflate_file(struct bytes file, struct buffer *out, struct symd_error *err);
