/* One symd_unwind_stacks(). stacks.c walks in this process, and stacks_remote.c has the daemon do
 * so. */
#pragma once

#include "libsymd/queries/rules.h"
#include "libsymd/queries/space.h"

struct stacks_call {
	struct batch batch;
	const struct symd_sample *samples;
	size_t count;
	uint32_t frame_limit;
	struct symd_stack *stacks; /* to fill in, one for each sample */

	/* The distinct spaces, each of which knows this call and its `place` here. */
	struct symd_space **spaces;
	size_t space_count;

	struct attachment *attachments;
	int failure;
	struct symd_error *err;
};

/* Whether requests can hold the call's samples. None can hold a callback. */
bool stacks_fit_requests(const struct stacks_call *call);
int stacks_ask_daemon(struct stacks_call *call, struct symd_error *err);
