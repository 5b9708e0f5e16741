#include "daemon/loop.h"

#include <time.h>

#define POLL_NS 50000
#define MAX_BACKOFF 256

static uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void poll_for_request(struct loop *loop, struct event_base *base)
{
	uint64_t end_ns = monotonic_ns() + POLL_NS;
	do
		event_base_loop(base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	while (!loop->replied && monotonic_ns() < end_ns);

	loop->backoff = loop->replied ? 0 : MIN(2 * loop->backoff + 1, MAX_BACKOFF);
	loop->chances_to_skip = loop->backoff;
}

int loop_run(struct loop *loop, struct event_base *base)
{
	while (!loop->over) {
		bool is_chance = loop->replied;
		loop->replied = false;
		if (is_chance && loop->chances_to_skip == 0) {
			poll_for_request(loop, base);
			continue;
		}
		loop->chances_to_skip -= is_chance;
		if (event_base_loop(base, EVLOOP_ONCE) < 0)
			return -1;
	}
	return 0;
}
