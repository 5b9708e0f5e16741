/* Files from debuginfod. Once the indexer has confirmed its build id, a file lies beside the shared
 * parts, where it is found like one in a debug directory and counts toward the disk budget. */
#pragma once

#include "daemon/cache/build.h"

/* A step of a build, which blocks: downloads what the target lacks. Returns 0 if there is nothing
 * more to try. Returns BUILD_MOVED to have the build start over. Fails with ECANCELED. */
int downloads_fetch_missing(struct build *build);
