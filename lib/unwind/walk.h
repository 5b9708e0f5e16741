/* The general walk: one stack, a frame at a time, with every register that can be known. */
#pragma once

#include "unwind/space.h"
#include "unwind/step.h"

/* Go's, which is a multiple of other compilers'. Where the byte before a return address has no
 * rule, a walk also looks at the address itself, and this far before it. */
#define FUNCTION_ALIGNMENT 32

/* A symd_sample whose space is only its code, which is all that the daemon has. */
struct code_sample {
	const struct code_space *space;
	const struct symd_registers *registers;
	struct symd_memory memory;
};

/* The bits of its signed return addresses that are not address. */
uint64_t sample_signature_mask(const struct code_sample *sample);

/* A symd_stack_frame that names its mapping by index, as replies do. */
struct indexed_frame {
	uint64_t pc;
	uint32_t mapping;           /* an index in the space, or NO_MAPPING */
	uint16_t found_by;          /* enum symd_found_by */
	uint16_t is_return_address; /* the frame's own instruction is the one before `pc` */
};

struct walk {
	const struct code_space *space;
	struct indexed_frame *frames;
	uint32_t frame_count;
	uint32_t frame_limit;
	enum symd_found_by found_by; /* of the frame whose registers the thread holds */

	/* A stack may switch to lower addresses, so only a frame that recurs shows a loop. */
	uint32_t descent_count;
	uint64_t marked_sp;
	uint64_t marked_pc;

	struct thread thread;
};

/* `frames` has room for `frame_limit`. The sample's space and memory must outlast the walk. */
void walk_start(struct walk *walk, const struct code_sample *sample, struct indexed_frame *frames,
		uint32_t frame_limit);

/* Records the present frame, and moves to its caller; or gives why the stack ends. */
enum symd_stop walk_frame(struct walk *walk);

/* Records every frame that is left. */
enum symd_stop walk_to_end(struct walk *walk);
