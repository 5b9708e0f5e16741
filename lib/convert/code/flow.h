/* Follows the paths through a listing, and keeps for each instruction what all paths to it agree
 * on. A trace is a transaction: one that starts from a wrong assumption is undone. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "convert/code/frame_state.h"

/* States are interned, and go by their numbers. These come first. */
enum {
	STATE_UNREACHED,
	STATE_LOST,
	STATE_ENTRY,
	STATE_OUTERMOST
};

struct trace_point {
	uint32_t state;
	uint32_t prologue; /* 1 + the index of the instruction that began its frame, or 0 */
};

/* What a trace met. */
struct trace_findings {
	bool contradicted; /* paths disagree, or one returns from the wrong depth */
	bool confirmed;    /* a path returns from the right depth, or joins known code and agrees */
	bool loops;        /* a path comes back to the start, and agrees */
	bool broke_abi;
	bool is_odd;
	bool calls;
	uint32_t last_call; /* on the path that was contradicted, or NO_INSTRUCTION */
};

struct trace_path {
	uint32_t index;
	struct trace_point point;
	uint32_t last_call;
};

struct flow {
	struct code_listing *listing;
	struct trace_point *points; /* one for each instruction */
	struct interner states;
	uint64_t steps_left;
	bool failed;       /* memory ran out */
	bool trusts_calls; /* to return, even if what follows looks like another function */

	/* Of the present trace. */
	uint32_t start;
	bool stops_at_contradiction;
	struct trace_findings findings;
	ARRAY(struct trace_path) pending;
	ARRAY(struct trace_path) undo_log;
	uint32_t number;
	uint32_t *reached_by; /* for each instruction, the number of the trace that first did */
};

/* False when memory ran out. */
bool flow_init(struct flow *flow, struct code_listing *listing);
void flow_clear(struct flow *flow);

/* Traces from an instruction, up to the first contradiction. */
struct trace_findings flow_try(struct flow *flow, uint32_t index, struct trace_point point);
/* Traces to the end. Where paths disagree, and from there on, the state is lost. */
void flow_force(struct flow *flow, uint32_t index, struct trace_point point);
/* Takes back the last trace. */
void flow_undo(struct flow *flow);

/* Whether a limit was reached, so that some code has no state that could have had one. */
bool flow_is_exhausted(const struct flow *flow);

uint32_t flow_intern(struct flow *flow, const struct frame_state *state);

/* Valid until the next state is interned. */
static inline const struct frame_state *flow_state(const struct flow *flow, uint32_t number)
{
	return (const struct frame_state *)(const void *)flow->states.data.data + number;
}
