/* Goes through a recording in the order of time, and turns each sample into a stack of sites. */
#pragma once

#include "perf/selection.h"
#include "perf/sites.h"

/* How the user's part of a stack came about; an enum symd_stop if we walked it. */
enum stack_source {
	/* The kernel followed frame pointers, and: */
	STACK_BY_KERNEL = SYMD_FRAME_LIMIT + 1, /* nothing is known to be missing */
	STACK_CHAIN_WHOLE,
	STACK_CHAIN_SKIPS, /* it reached the outermost frame, but left callers out */
	STACK_CHAIN_BROKEN,
	STACK_CHAIN_LOST, /* it was deferred, and never came */

	STACK_GUESSED, /* we walked it to its end, but by frame pointers through a missing file */
	STACK_KERNEL_ONLY,
	STACK_NONE, /* the recording has no call graphs */
	STACK_SOURCE_COUNT,
};

struct perf_stack {
	const struct perf_record *record;
	const char *thread_name; /* empty if unknown */
	const uint32_t *sites;   /* innermost first */
	size_t site_count;
	unsigned source; /* enum stack_source */
};

static inline bool stack_is_cut_short(const struct perf_stack *stack)
{
	return stack->source < STACK_BY_KERNEL && stack->source != SYMD_END_OF_STACK;
}

static inline bool stack_is_incomplete(const struct perf_stack *stack)
{
	return stack_is_cut_short(stack) || stack->source == STACK_CHAIN_SKIPS ||
	       stack->source == STACK_CHAIN_BROKEN || stack->source == STACK_CHAIN_LOST ||
	       stack->source == STACK_GUESSED;
}

/* A sample that waits for its batch to be unwound. */
struct waiting_sample {
	const struct perf_record *record;
	struct perf_process *process;
	uint32_t thread_name;
	bool is_walked; /* it has an entry in the batch's `walks` */
	struct symd_registers registers;
	uint64_t stack_addr;
	const struct jit_code *jit; /* once it is brought up to the time of the sample */
	bool lacks_jit_names;
	size_t end;        /* of its sites */
	size_t user_count; /* of those, how many the kernel's chain gave for the user */
	unsigned source;
};

struct replay {
	const struct perf_options *options;
	struct perf_data *data;
	struct tasks tasks;
	struct sites sites;
	struct selection selection; /* of the samples that are given to `take` */
	int (*take)(void *context, const struct perf_stack *stack, struct symd_error *err);
	void *context;

	ARRAY(struct waiting_sample) waiting;
	ARRAY(struct symd_sample) walks;
	ARRAY(uint32_t) batch_sites;
	struct symd_jit *kernel_symbols; /* those that the recording announces */
	struct buffer kernel_facts;
	struct symd_result *rules; /* for replay_count_switches(); NULL until it is needed */

	uint64_t sample_count;      /* that were wanted */
	uint64_t unnamed_jit_count; /* of samples, in processes that have no perf map */
	uint32_t unnamed_jit_pid;   /* one of those */
	uint64_t lost_count;
	uint64_t by_source[STACK_SOURCE_COUNT];
	uint64_t switch_count; /* of the truncated stacks, those that go on in a goroutine's */
};

int replay_run(struct replay *replay, struct symd_error *err);
void replay_clear(struct replay *replay);

/* Adds to `switch_count`. There is a stack for each of `walks`. */
int replay_count_switches(struct replay *replay, const struct symd_stack *stacks,
			  struct symd_error *err);
/* Says how the stacks came out, and what would make them better. */
void replay_summarize(struct replay *replay);
