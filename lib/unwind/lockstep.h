/* The fast walk of a batch. It gives exactly what walk.h gives for each sample.
 *
 * Most frames need only the stack pointer, the frame pointer and a rule's shortcut. Several stacks
 * take such steps in turn, so that their cache misses overlap; any other frame goes to the general
 * walk. Return addresses recur, so the shortcuts that were looked up are remembered. */
#pragma once

#include "base/arena.h"
#include "unwind/walk.h"

#define DEFAULT_FRAME_LIMIT 1024
#define MAX_FRAME_LIMIT (1U << 20)

struct walked_stack {
	const struct indexed_frame *frames; /* valid only while the sink runs */
	uint32_t frame_count;
	enum symd_stop stop;
};

/* Serves any number of batches, and tells their spaces apart by `serial`. Release it with free().
 * NULL when memory ran out. */
struct shortcut_memo *shortcut_memo_new(void);

struct stack_batch {
	const struct code_sample *samples;
	size_t sample_count;
	uint32_t frame_limit; /* from 1 to MAX_FRAME_LIMIT */

	/* Gets each sample's stack, in order. False ends the batch. */
	bool (*sink)(void *context, size_t sample, const struct walked_stack *stack);
	void *context;

	struct shortcut_memo *memo; /* NULL to remember only within the batch */
};

/* False if the sink ended it, or `scratch` ran out of memory. */
bool lockstep_walk(const struct stack_batch *batch, struct arena *scratch);
