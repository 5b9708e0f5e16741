/* The two kinds of build. Each runs straight down on one thread, and returns 0, a negative errno
 * with the words in `build->error`, or BUILD_MOVED. */
#pragma once

#include "daemon/cache/build.h"

/* Brings the one target up to date. Fails with ENOENT if there is neither a part nor a file to
 * make one from. Any part that it found is in the target even after a failure. */
int build_part(struct build *build);

/* Sets the empty build id, and the code, from the one offered file, and in the same run of the
 * indexer makes those targets that are quick to make. Fails only if the file cannot be identified.
 */
int build_identify(struct build *build);

/* A step of build_part(), in downloads.c: downloads what the target lacks. Returns 0 if there is
 * nothing more to try, or BUILD_MOVED to have the build start over. Fails with ECANCELED. */
int downloads_fetch_missing(struct build *build);
