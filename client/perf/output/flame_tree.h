/* The tree of frames that a flame graph shows. */
#pragma once

#include "perf/output/output.h"

/* It chooses a frame's colour. */
enum flame_kind {
	FLAME_NATIVE,
	FLAME_KERNEL,
	FLAME_JIT,
	FLAME_LABEL
};

struct flame_frame {
	const char *name;
	const char *label; /* the short form of the name */
	enum flame_kind kind;
	bool is_inlined;
	/* Of its source lines, the one with the most weight. The file is empty if there is none. */
	const char *file;
	uint32_t line;
};

void flame_tree_render(struct output *output, const struct site *site);
int flame_tree_add(struct output *output, const struct perf_stack *stack, struct symd_error *err);

/* Gives a frame for each visit of `walk`, to be released with free(). */
int flame_tree_walk(struct output *output, call_walk *walk, struct flame_frame **ret,
		    struct symd_error *err);
