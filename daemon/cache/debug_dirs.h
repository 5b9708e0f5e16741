/* Where the daemon's own debug directories, and its downloads, may hold a file. */
#pragma once

#include "daemon/common/config.h"
#include "index/wanted.h"

/* Appends the paths to try, each with its NUL. They come of the build id and of what the
 * directories list: no part of any is text that a client or a binary chose. False when memory ran
 * out. */
bool debug_dirs_list(const struct config *config, const struct wanted *wanted,
		     struct buffer *paths);
