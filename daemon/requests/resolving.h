/* Finds the modules that have an alias. These functions block. */
#pragma once

#include "base/arena.h"
#include "daemon/common/globals.h"
#include "daemon/modules/user.h"

#define MAX_RESOLVED 64

struct resolved_ids {
	struct bytes ids[MAX_RESOLVED]; /* distinct, and the longest first */
	size_t count;
};

/* The pool that they need. */
enum pool_id resolving_pool(const struct globals *globals);

/* The ids are in `arena`. False when memory ran out. */
bool resolve_alias(struct globals *globals, const struct user *user, const char *alias,
		   struct arena *arena, struct resolved_ids *ret);

/* The build id that a debug id stands for, which is its own 16 bytes if no longer one is known. Its
 * data is NULL when memory ran out. */
struct bytes resolve_debug_id(struct globals *globals, const struct user *user,
			      const char *debug_id, struct arena *arena);
