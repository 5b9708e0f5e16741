/* What the path that Linux gives a mapping says of the binary in it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What Linux calls the mapping of its own library, which has no file. */
#define VDSO_PATH "[vdso]"

/* Its length without the " (deleted)" that Linux adds once the file has gone. */
size_t mapped_path_length(const char *path);

/* Whether code that is mapped from there is a binary's, rather than a JIT compiler's. A library may
 * be loaded from a memfd, and then only its build id shows it. */
bool mapped_path_is_binary(const char *path, bool has_build_id);

/* A 64-bit kernel gives a 32-bit process another vdso under the same name. For that one this
 * returns "[vdso32]", as perf calls it, and otherwise `path`. */
const char *mapped_path_by_class(const char *path, uint64_t runtime_addr, bool is_64_bit_kernel);
