/* The steps by which a build makes one part for one owner. */
#pragma once

#include "daemon/cache/build.h"
#include "daemon/cache/indexer.h"

struct conversion {
	struct build *build;
	struct build_target *target;
	struct part_key key;
	int lock;
	struct draft draft;
	int64_t written; /* whether the indexer wrote the draft */
	bool kept;
};

struct conversion conversion_of(struct build *build, struct build_target *target, owner_id owner);
/* Releases the lock, and deletes a draft that was not saved. */
void conversion_clear(struct conversion *conversion);

/* Takes the part's lock, and looks at the cache again: another job may have held it. The target
 * may be final afterwards. In the quick pool, returns BUILD_MOVED rather than wait long. */
int conversion_begin(struct conversion *conversion);
/* Has the indexer, which has opened the module, write a draft if it can improve on what there is.
 * Returns BUILD_MOVED if that would take too long for this pool. */
int conversion_write(struct conversion *conversion, struct indexer *indexer);
/* Validates the draft. If it is better, saves it, puts it in the target and sets `kept`. */
int conversion_keep(struct conversion *conversion);
/* The same for what the indexer has written, if anything, once it has stopped. Fails with
 * ESTALE if the part that it built on was written to meanwhile. */
int conversion_commit(struct conversion *conversion);

/* Puts in the target what the cache has for `owner`, if that is better. Published parts are
 * among the shared ones. */
int target_refresh(struct build *build, struct build_target *target, owner_id owner);
