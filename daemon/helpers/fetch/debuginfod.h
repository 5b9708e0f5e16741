/* Files by build id, from the servers of $DEBUGINFOD_URLS. */
#pragma once

#include "base/error.h"
#include "index/wanted.h"

/* Leaves the file as DOWNLOAD_NAME in $DEBUGINFOD_CACHE_PATH, which is this download's own folder.
 * Fails with ENOENT if the servers say that they lack it, and with EFBIG if it is too large. */
int debuginfod_download(enum file_role role, struct bytes build_id, uint64_t max_bytes,
			struct symd_error *err);
