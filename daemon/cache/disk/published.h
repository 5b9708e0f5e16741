/* Published parts in the state directory: STATE/v1/BUILD_ID/KIND. Their debug files may be gone, so
 * they are written durably, and deleted only on request, not when damaged. These functions block.
 */
#pragma once

#include "daemon/cache/disk/store.h"
#include "daemon/cache/disk/variants.h"

/* What is published under the key's build id, which is never more than one variant. */
struct variant published_find(const struct globals *globals, const struct part_key *key);

/* Gives the part, or NULL if there is none that could improve on `known`, which may be NULL. Fails
 * only for lack of descriptors or memory. */
int published_open(struct globals *globals, const struct part_key *key,
		   const struct stored_part *known, struct stored_part **ret,
		   struct symd_error *err);

/* Fails with EEXIST if the two differ. A file may neither join nor withdraw other code's parts. */
int published_check_code(const struct code_fingerprint *published,
			 const struct code_fingerprint *code, struct symd_error *err);

/* Stores those of a module's `count` parts that improve on what is there, or all if they `replace`
 * it, and reads them back. A companion must follow its parent. Any number of daemons may do this at
 * once. Fails with EEXIST if a part is there that has both more and less than the new one. */
int published_store(struct globals *globals, struct stored_part *const *parts, size_t count,
		    bool replace, struct symd_error *err);

/* Deletes a module's parts and aliases, and returns how many parts there were. */
int published_withdraw(struct globals *globals, struct bytes build_id, struct symd_error *err);
