/* One request's view of one module: the kinds of parts that it waits for, and then the parts. */
#pragma once

#include "daemon/modules/module.h"
#include "index/index.h"
#include "proto/frame.h"

struct module_view {
	struct module *module; /* pinned, and for the loop alone; NULL for an unidentified file */
	uint32_t kinds;
	uint64_t since; /* the module's clock when the request came */

	const struct symd_address *addresses; /* see view_allow_early() */
	size_t address_count;
	struct early_lookup *early;
	uint64_t early_job; /* when the job that was asked began, on the module's clock */

	/* Once taken, these never change, and any thread may read them. */
	struct stored_part *stored[PART_KIND_COUNT];
	struct symd_module ready;
	Symd__ModuleState state;
};

/* `kinds` are PART_BITs; the symbols and each companion's parent are implied. Starts the jobs. */
int view_open(struct module_view *view, struct modules *modules, struct user *user,
	      struct bytes build_id, uint32_t kinds, struct symd_error *err);
void view_close(struct module_view *view);

/* Says that the request looks up no more than these addresses, so that the indexer may answer for
 * them before the lines are whole. They are at most MAX_EARLY_ADDRESSES and must outlast the view;
 * those of this module point to `ready`. */
void view_allow_early(struct module_view *view, const struct symd_address *addresses, size_t count);

/* After a wait: drops the parts that were damaged meanwhile. */
void view_review(struct module_view *view);

/* Whether no more is to be waited for. That changes only when a job ends or answers early. */
bool view_is_settled(struct module_view *view);

/* Takes what is ready now. The reason is copied to `arena`. */
void view_take(struct module_view *view, struct arena *arena);
