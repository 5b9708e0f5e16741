/* Which files have been weighed against a part, and could not improve it. Otherwise a new daemon
 * would have to read them again to learn that. It is a list of hashes in the user's folder of the
 * module, and losing it costs only time. These functions block. */
#pragma once

#include "daemon/cache/build.h"

/* Of the build's binaries and debug files, and of the daemon's own, whose fingerprint is `local`.
 */
bool seen_has_all(const struct build *build, const struct part *part, uint64_t local);
void seen_add_all(const struct build *build, const struct part *part, uint64_t local);
