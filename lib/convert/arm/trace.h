/* Finds the frame at each instruction of a stretch of code.
 *
 * .ARM.exidx describes a frame only as it is at calls, and linkers merge the entries of neighbours.
 * So nothing says where a prologue or a function starts, nor whether it is ARM or Thumb. Wherever
 * code is not yet accounted for, each likely state is followed along all paths. It is kept if no
 * path contradicts it and one confirms it: by returning with the stack as it came, by calling with
 * the table's frame, or by joining code that has the same frame. */
#pragma once

#include "base/array.h"
#include "base/intern.h"
#include "convert/arm/frame.h"
#include "model/model.h"

struct arm_stretch {
	uint64_t start;
	struct bytes code;
	const struct arm_frame *at_calls; /* NULL if no table says */
	struct symd_range all_code;       /* of the module: where a tail call can lead */
};

/* Zero is a new one. Give it a module's stretches in order. */
struct arm_tracer {
	struct arm_stretch stretch;
	ARRAY(uint32_t) marks; /* one for each halfword */
	struct interner frames;
	ARRAY(uint32_t) trail; /* the marks that the present function has set */
	ARRAY(struct arm_path) paths;
	ARRAY(struct arm_path) maybe_paths; /* after calls, which may not return */
	struct arm_state at_switch;         /* at the latest jump to an unknown address */
	uint64_t steps_left;
	unsigned base; /* the present function's frame pointer, or the stack pointer */
	bool is_arm;   /* and not Thumb: what the latest function was */
	bool is_at_entry;
	bool failed; /* memory ran out */
};

void arm_tracer_clear(struct arm_tracer *tracer);

/* Takes time in proportion to the size of the code. False when memory ran out. */
bool arm_trace(struct arm_tracer *tracer, struct arm_stretch stretch);

/* The frame at that offset of the traced stretch, or NULL. Equal frames have the same address.
 *
 * Code that could not be followed may be a prologue. It has the table's frame only if that is
 * empty, or else in the last byte of a call: a return address is looked up there, and no pc is. */
const struct arm_frame *arm_traced_frame(const struct arm_tracer *tracer, size_t offset);
