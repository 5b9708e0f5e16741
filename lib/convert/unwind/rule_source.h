/* A source of unwind rules. Every source first lists the ranges that it covers. Once their overlaps
 * are resolved, each visible range is asked for its rows; so a hidden FDE is never run. */
#pragma once

#include "convert/builders/unwind_builder.h"
#include "convert/elf/image.h"

/* Where ranges overlap, the highest wins. */
enum rule_rank {
	RANK_BREAKPAD,
	RANK_BREAKPAD_NAME, /* what a name in its file tells */
	RANK_LEAD_IN,       /* the byte before a signal trampoline */
	RANK_STUB,
	RANK_DEBUG_FRAME,
	RANK_EH_FRAME,
	RANK_OVER_CFI,
};

/* Any of the pointers but `writer` may be NULL. */
struct rule_job {
	const struct image *binary;
	const struct image *debug;
	const struct image *embedded; /* the binary's MiniDebugInfo */
	const struct image *breakpad;
	const struct image *layout; /* the binary, or failing that the debug file */
	struct unwind_target target;
	const struct arch *arch; /* NULL if stacks of this machine cannot be walked */
	const struct unwind_part *previous;
	uint32_t kept_inputs; /* to take from `previous`, and not from these files */
	struct part_writer *writer;
};

/* Only `list` and `add_rows` are required. What cannot be read gets a note in the job's writer. */
struct rule_source {
	/* The INPUT_ bits that the job's files give. The job has no writer yet. */
	uint32_t (*inputs)(const struct rule_job *job);
	size_t state_size; /* of the `state` that the others share, which starts as zeros */
	void (*open)(const struct rule_job *job, void *state);
	/* Calls claim_range() for each range. False when memory ran out. */
	bool (*list)(const struct rule_job *job, void *state, span_array *spans);
	/* Adds the rows of a visible part of one range. With none, that part has no rule. */
	void (*add_rows)(const struct rule_job *job, void *state, const struct span *span,
			 struct unwind_builder *builder);
	void (*finish)(const struct rule_job *job, void *state); /* after the last row */
	void (*clear)(void *state);
};

/* NULL if neither of the job's files has that section. */
const struct image *file_with_debug_frame(const struct rule_job *job);

extern const struct rule_source eh_frame_rules;
extern const struct rule_source debug_frame_rules;
extern const struct rule_source embedded_eh_frame_rules;
extern const struct rule_source embedded_debug_frame_rules;
extern const struct rule_source stub_rules;

#define RULE_VALUE_BITS 56

/* `value` comes back in the span, and must fit in RULE_VALUE_BITS. False when memory ran out. */
static inline bool claim_range(span_array *spans, uint64_t start, uint64_t end, enum rule_rank rank,
			       uint64_t value)
{
	return start >= end || array_push(spans, (struct span){start, end, rank, value});
}

/* `arch` may be NULL. */
static inline enum rule_rank stubs_sigreturn_rank(const struct arch *arch)
{
	return arch && arch->sigreturn_cfi_is_deficient ? RANK_OVER_CFI : RANK_STUB;
}

/* From `start` on there is no caller. */
void stubs_add_outermost_row(const struct arch *arch, uint64_t start,
			     struct unwind_builder *builder);

/* Ends stacks from the entry point to the end of this gap between rules, if that is short enough to
 * be nothing but the entry routine. The dynamic linker's is such, and calls all constructors. */
void stubs_fill_entry_gap(const struct rule_job *job, uint64_t gap_start, uint64_t gap_end,
			  struct unwind_builder *builder);
