/* Where perf keeps copies of the binaries that it has recorded. */
#pragma once

#include "base/buffer.h"

/* Appends the path of the file `name` that perf keeps for a build id. `dir` may be NULL. */
void append_perf_cache_path(struct buffer *out, const char *dir, struct bytes build_id,
			    const char *name);

/* Puts `buildid.dir` in `dir`, if the text of a perfconfig file sets it. */
void perf_config_read_cache_dir(const char *text, struct buffer *dir);
