/* The routines with which Go's runtime moves between a goroutine's stack and the thread's own.
 * Known instructions divide each into phases, and each phase finds the caller in its own way. */
#pragma once

#include "convert/go/go_frame.h"

#define GO_MAX_PHASES 6

enum go_place {
	GO_AT_SP,        /* the frame lies at the stack pointer, as in any function */
	GO_AT_FP,        /* the frame pointer still points into it */
	GO_AT_COPY,      /* a register holds the old stack pointer */
	GO_AT_DEPTH,     /* the new stack holds the goroutine, and how much of its stack is used */
	GO_AT_SCHEDULED, /* the thread's goroutine holds the old stack pointer */
	GO_SUSPENDED,    /* it holds the caller's registers, unless the thread has let it go */
	GO_GROWING,      /* the caller has no frame yet, and its return address is in x3 */
	GO_POPPED,       /* the frame is gone, though the table does not say so */
	GO_CLONED,       /* there is a caller only in the thread that was there before */
	GO_OUTERMOST,
	GO_LOST, /* nothing says */
};

struct go_phase {
	uint64_t offset; /* in the function, where it begins */
	enum go_place place;
	uint8_t depth_slot; /* for GO_AT_DEPTH: from the stack pointer */
};

/* The first begins at 0. */
struct go_phases {
	size_t count;
	struct go_phase items[1 + GO_MAX_PHASES];
};

/* Offsets in the runtime's structures that change between releases; 0 if unknown. */
struct go_runtime {
	uint32_t m_curg;
	uint32_t g_sched_lr;
};

/* Learns what this function's code shows, if anything. */
void go_runtime_learn(struct go_runtime *runtime, const struct arch *arch, const char *name,
		      struct bytes code);

/* False if the function is best left without a rule, so that its frame record is followed. */
bool go_phases_find(const struct go_function *function, const struct go_frame *frame,
		    struct go_phases *ret);

/* Turns a rule of go_frame_rule() into that of the phase. */
void go_phase_apply(const struct go_phase *phase, const struct go_frame *frame,
		    const struct go_runtime *runtime, struct go_rule *rule);

/* Makes the rule say that the register for the goroutine no longer leads to the callers'. */
void go_rule_forget_goroutine(struct go_rule *rule, const struct arch *arch);
