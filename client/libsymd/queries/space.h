/* What lies behind `struct symd_space`. */
#pragma once

#include "libsymd/modules/module.h"
#include "unwind/space.h"

/* What mappings point to, shared by the pieces of one and by copies of its space. */
struct backing {
	size_t references;
	struct symd_module *own_module; /* closed with it; or NULL */
	char *path;
	char *problem;
};

/* Copies the strings, which may be NULL. NULL when memory ran out. */
struct backing *backing_new(const char *path, const char *problem);
void backing_unref(struct backing *backing);
DEFINE_OWNED(backing, backing_unref);

/* Takes `module`, which may be NULL. */
void backing_adopt(struct backing *backing, struct symd_module *module);

struct symd_space {
	struct symd *symd;
	const struct arch *arch;

	/* Borrowed; or NULL. jit/ sets both, and jit.h describes the function. */
	const struct symd_jit *jit;
	bool (*jit_answer)(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
			   struct symd_result *result, struct symd_answer *answer);

	/* These three run in parallel. Between calls, no code_mapping is attached to a part. */
	ARRAY(struct symd_mapping) mappings;
	ARRAY(struct code_mapping) code;
	ARRAY(struct backing *) backings;

	/* For the call that is running; see stacks.h. */
	struct code_space view;
	struct stacks_query *query;
	uint64_t batch_serial;
	uint32_t position; /* in the last request that named it */
};

DEFINE_OWNED(symd_space, symd_space_free);

/* Like symd_space_map(), but the mapping gets the strings of `backing`, and a reference to it. */
int space_map_backed(struct symd_space *space, const struct symd_mapping *mapping,
		     struct backing *backing, struct symd_error *err);
