/* Turns the event loop.
 *
 * A client that asks one thing at a time sends its next request within microseconds of a reply.
 * Going to sleep and being woken takes longer than that, so after a quick reply the loop polls for
 * a moment. Each time that is in vain, it lets twice as many chances pass, so that other patterns
 * of use cost next to nothing. */
#pragma once

#include <event2/event.h>

#include "base/compiler.h"

/* Zero is ready. */
struct loop {
	bool replied; /* set by whoever has answered a request on the loop */
	bool over;
	unsigned backoff;
	unsigned chances_to_skip;
};

/* Until `loop->over`. Returns -1 if libevent failed. */
int loop_run(struct loop *loop, struct event_base *base);
