/* What lies behind `struct symd_space`. */
#pragma once

#include "base/hash.h"
#include "libsymd/queries/mapping_tree.h"
#include "unwind/space.h"

/* A space as walks see it: only those mappings of code that stacks have led into, so that a call
 * costs nothing for the others, and builds and maps no rules for them. It borrows from the space
 * and the modules, so stacks_walk.c starts it afresh when either may have changed. */
struct space_view {
	struct code_space code; /* its context is the space */
	bool is_current;        /* false after a change to the space */
	bool has_parts;         /* the client maps */
	uint64_t epoch;         /* the client's, when it was started */
	uint64_t recheck_ms;    /* the earliest of its modules'; or 0 */

	/* These two run in parallel, in the order in which the mappings were met. */
	struct code_mapping *mappings;
	const struct symd_mapping **met;
	size_t capacity;
	struct arena arena;           /* holds them */
	struct int_map later_indexes; /* of all but the first few, by where they end */
};

/* What walks ask of a space's JIT code. jit/ supplies these. */
struct jit_calls {
	/* jit.h describes it. */
	bool (*answer)(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
		       struct symd_result *result, struct symd_answer *answer);
	/* NULL if there is none. */
	const struct symd_rule *(*rule)(const struct symd_jit *jit, uint64_t runtime_addr);
	bool (*has_rules)(const struct symd_jit *jit);
};

struct symd_space {
	struct symd *symd;
	const struct arch *arch;

	const struct symd_jit *jit; /* borrowed; or NULL */
	const struct jit_calls *jit_calls;

	struct mapping_tree code;
	struct mapping_tree data; /* those that are SYMD_NOT_EXECUTABLE */
	/* It has room for all those. The first `count` are up to date, and any other is written
	 * when it is handed out, so a large space touches few of its pages. */
	mapping_array listed;
	struct space_view view;

	/* For the call that is running; see stacks.h. */
	struct stacks_query *query;
	uint64_t batch_serial;
	uint32_t position; /* in the last request that named it */
};

DEFINE_OWNED(symd_space, symd_space_free);

/* Like symd_space_map(), but the mapping gets the strings of `backing`, and a reference to it. */
int space_map_backed(struct symd_space *space, const struct symd_mapping *mapping,
		     struct backing *backing, struct symd_error *err);

/* One of its trees' mappings as a caller gets it: an entry of symd_space_mappings()'s array,
 * whether or not the caller has asked for that yet. */
const struct symd_mapping *space_hand_out(const struct symd_space *space,
					  const struct symd_mapping *mapping);
