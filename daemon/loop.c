#include "daemon/loop.h"

static bool poll_for_request(void *context)
{
	struct loop *loop = context;
	event_base_loop(loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	return loop->replied || loop->over;
}

int loop_run(struct loop *loop, struct event_base *base)
{
	loop->base = base;
	while (!loop->over) {
		bool is_chance = loop->replied;
		loop->replied = false;
		if (is_chance && spin_until(&loop->spinner, poll_for_request, loop))
			continue;
		if (event_base_loop(base, EVLOOP_ONCE) < 0)
			return -1;
	}
	return 0;
}
