/* Holds all the threads of another process still, with ptrace. */
#pragma once

#include "base/array.h"
#include "unwind/arch.h"

enum tracee_state {
	TRACEE_RUNNING, /* it has been asked to stop, and sleeps where nothing can interrupt it */
	TRACEE_STOPPED,
	TRACEE_GONE,
	TRACEE_REFUSED, /* it lives, but may not be traced; as when another tracer has it */
};

struct tracee {
	uint32_t tid;
	enum tracee_state state;
	int signal; /* that it was about to take */
};

typedef ARRAY(struct tracee) tracee_array;

static inline bool tracee_is_held(const struct tracee *tracee)
{
	return tracee->state == TRACEE_RUNNING || tracee->state == TRACEE_STOPPED;
}

/* Stops the process, calls `visit` with at least one thread that is held, and lets the process
 * go on whatever that returns. `visit` runs on a thread of its own, and the caller waits. */
int tracer_hold(uint32_t pid,
		int (*visit)(void *context, const tracee_array *tracees, struct symd_error *err),
		void *context, struct symd_error *err);

/* For `visit`. Of a thread that has not stopped, only a few can be had. */
bool tracee_read_registers(const struct tracee *tracee, const struct arch *arch,
			   struct symd_registers *ret);
