/* What one user has of one build id: the open parts, and the files offered for making more.
 * slot.h decides when a part needs a job. */
#pragma once

#include "daemon/modules/slot.h"

struct module {
	struct bytes build_id; /* first, as the key of the user's tree */
	struct user *user;
	unsigned pins; /* of calls and jobs; a pinned module stays open */
	uint64_t used_ms;
	uint64_t generation;
	uint64_t clock; /* see slot.h */
	struct slot slots[PART_KIND_COUNT];
	ARRAY(struct offer *) offers; /* oldest first */
	TAILQ_ENTRY(module) link;
};

/* Fails with EINVAL for one that no module can have. */
int check_build_id(struct bytes build_id, struct symd_error *err);

/* NULL unless it is open. */
struct module *module_find(struct user *user, struct bytes build_id);

/* Finds or makes the module, and pins it. Fails with EBUSY if the user has pinned all that may be
 * open at once. */
int module_pin(struct user *user, struct bytes build_id, struct module **ret,
	       struct symd_error *err);
/* Accepts NULL. */
void module_unpin(struct module *module);

/* Keeps an inspected file for the module's jobs, in place of any other state of the same file. */
int module_offer(struct module *module, struct offer *offer, struct symd_error *err);

/* Lets go of the module's parts and files, so that the next request looks at the cache again. */
void module_forget(struct module *module);

/* Closes what was used longest ago, of the user who has most, until every budget holds. */
void modules_trim(struct daemon *daemon);

/* Lets go of the files of modules unused since `files_ms`, and closes those unused since
 * `modules_ms` that have a deleted part. Returns whether any with a deleted part stay open. */
bool modules_release_idle(struct daemon *daemon, uint64_t files_ms, uint64_t modules_ms,
			  bool seek_deleted);

/* None may be pinned. */
void modules_close_all(struct daemon *daemon);
