/* What one request needs of one module, and then what it got. */
#pragma once

#include "daemon/modules/module.h"
#include "proto/frame.h"

struct need {
	struct module *module; /* pinned, and for the loop alone; NULL for an unidentified file */
	uint32_t kinds;
	uint64_t since;

	/* Once taken, these never change, and any thread may read them. */
	struct stored_part *stored[PART_KIND_COUNT];
	struct symd_module index;
	Symd__ModuleState state;
};

/* `kinds` are PART_BITs; the symbols and each companion's parent are implied. Starts the jobs. */
int need_open(struct need *need, struct user *user, struct bytes build_id, uint32_t kinds,
	      struct symd_error *err);
void need_close(struct need *need);

/* After a wait: drops the parts that were damaged meanwhile. */
void need_review(struct need *need);

/* Whether no more is to be waited for. If not, parked calls wake when that may have changed. */
bool need_is_settled(struct need *need);

/* Takes what is ready now. The reason is copied to `arena`. */
void need_take(struct need *need, struct arena *arena);
