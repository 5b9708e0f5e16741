/* Decides where tracing starts, and in what state. */
#pragma once

#include "convert/code/flow.h"

struct entry_point {
	uint32_t index;       /* of the instruction at which a process starts, or NO_INSTRUCTION */
	bool may_be_function; /* the binary may be a library, whose entry point means nothing */
};

/* Traces all the code whose state can be told. False when memory ran out. */
bool discover_states(struct flow *flow, struct entry_point entry);
