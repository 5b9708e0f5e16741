/* What lies behind `struct symd_space`. */
#pragma once

#include "libsymd/queries/mapping_tree.h"
#include "unwind/space.h"

typedef ARRAY(struct symd_mapping) mapping_array;

struct symd_space {
	struct symd *symd;
	const struct arch *arch;

	/* Borrowed; or NULL. jit/ sets both, and jit.h describes the function. */
	const struct symd_jit *jit;
	bool (*jit_answer)(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
			   struct symd_result *result, struct symd_answer *answer);

	struct mapping_tree code;
	struct mapping_tree data; /* those that are SYMD_NOT_EXECUTABLE */
	/* The lowest of all those, as far as no change has touched them since they were asked for.
	 */
	mapping_array listed;

	/* For the call that is running; see stacks.h. */
	struct space_walk *walk;
	uint64_t batch_serial;
	uint32_t position; /* in the last request that named it */
};

DEFINE_OWNED(symd_space, symd_space_free);

/* Like symd_space_map(), but the mapping gets the strings of `backing`, and a reference to it. */
int space_map_backed(struct symd_space *space, const struct symd_mapping *mapping,
		     struct backing *backing, struct symd_error *err);

/* One of its trees' mappings as a caller gets it: an entry of symd_space_mappings()'s array, if the
 * caller has that. */
const struct symd_mapping *space_hand_out(const struct symd_space *space,
					  const struct symd_mapping *mapping);
