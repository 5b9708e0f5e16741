/* The steps by which a build makes one part for one owner. */
#pragma once

#include "daemon/cache/build.h"
#include "daemon/cache/indexer.h"

struct conversion {
	struct build *build;
	struct product *product;
	struct part_key key;
	int lock;
	struct draft draft;
	bool written;
};

struct conversion conversion_of(struct build *build, struct product *product, uid_t owner);
/* Releases the lock, and deletes a draft that was not published. */
void conversion_clear(struct conversion *conversion);

/* Takes the part's lock, and looks at the cache again: another job may have held it. Returns 1 if
 * there is still work to do, else 0. */
int conversion_begin(struct conversion *conversion);
/* Has the indexer, which has opened the module, write a draft if it can improve on what there is.
 * Fails with BUILD_NEEDS_NEXT_LANE if that would take too long for this lane. */
int conversion_write(struct conversion *conversion, struct indexer *indexer);
/* Validates the draft. If it is better, publishes it, puts it in the product and returns 1. */
int conversion_keep(struct conversion *conversion);
/* The same for what the indexer has written, if anything, once it has stopped. Returns 0;
 * or fails with ESTALE if the part that it built on was written to meanwhile. */
int conversion_commit(struct conversion *conversion);

/* Puts in the product what the cache has for `owner`, if that is better. Published parts are
 * among the shared ones. */
int product_refresh(struct build *build, struct product *product, uid_t owner);
/* Whether nothing could improve the product. */
bool product_is_final(const struct build *build, const struct product *product);
