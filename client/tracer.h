/* Holds all the threads of another process still, with ptrace. */
#pragma once

#include "base/array.h"
#include "unwind/arch.h"

enum tracee_state {
	TRACEE_RUNNING, /* it has been asked to stop, and sleeps where nothing can interrupt it */
	TRACEE_STOPPED,
	TRACEE_GONE,
};

struct tracee {
	uint32_t tid;
	enum tracee_state state;
	int signal; /* that it was about to take */
};

typedef ARRAY(struct tracee) tracee_array;

/* Stops the process, calls `visit` with at least one thread that is not gone, and lets the process
 * go on whatever that returns. `visit` runs on a thread of its own, and the caller waits. */
int tracer_hold(uint32_t pid,
		int (*visit)(void *context, const tracee_array *tracees, struct error *err),
		void *context, struct error *err);

/* For `visit`. Of a thread that has not stopped, only the pc and stack pointer can be had. */
bool tracee_read_registers(const struct tracee *tracee, const struct arch *arch,
			   struct registers *ret);
