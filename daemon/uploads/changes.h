/* How a daemon learns that uploads have changed, without listing each module that it serves.
 *
 * Modules are hashed onto 256 small objects, changes/XX. Whoever stores or deletes a file then
 * rewrites its module's object, and a thread lists all of them twice a second. A module's *stamp*
 * sums up its objects' versions: while that stays, so do the module's uploads. For any thread. */
#pragma once

#include "daemon/uploads/objects.h"

/* After so long, every daemon that can reach the bucket has noticed a change. */
#define CHANGES_NOTICED_MS 1000

/* Stands for the dwz, .dwo and .dwp files, which do not tell whose they are. */
#define SIDE_FILES ((struct bytes){0})

/* Starts the thread, and sets the globals' `changes`, unless it has been done. Call it on the loop.
 */
int changes_watch(struct globals *globals, struct symd_error *err);
/* Once the globals' `cancel_fd` is readable and no task runs. */
void changes_stop(struct globals *globals);

/* Tells all daemons, and this one at once, even if that fails. It blocks. */
int changes_announce(struct objects *objects, const char *tenant, struct bytes build_id);

/* Covers the tenant's uploads of a module, and the common ones. */
uint64_t changes_stamp(const struct changes *changes, const char *tenant, struct bytes build_id);

/* Whether the thread is late, so that stamps may miss a change of CHANGES_NOTICED_MS ago. */
bool changes_are_overdue(const struct changes *changes);
/* Fails as the last listing did. */
int changes_check(struct changes *changes, struct symd_error *err);
