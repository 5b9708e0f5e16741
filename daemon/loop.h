/* Turns the event loop. After a quick reply it polls for a moment before it sleeps, since a client
 * in lockstep sends its next request within microseconds. */
#pragma once

#include <event2/event.h>

#include "base/spin.h"

struct loop {
	struct event_base *base;
	bool replied; /* set by whoever has answered a request on the loop */
	bool over;
	struct spinner spinner;
};

/* Until `loop->over`. Returns -1 if libevent failed. */
int loop_run(struct loop *loop, struct event_base *base);
