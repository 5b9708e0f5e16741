#include "daemon/common/loop.h"

#include "base/io.h"

int loop_init(struct loop *loop, const struct config *config, struct symd_error *err)
{
	loop->started_ms = monotonic_ms();
	loop->base = event_base_new();
	if (!loop->base)
		return fail_errno(err, "cannot start the event loop");

	/* Each pool has threads beyond one owner's share, so that nobody can take them all. */
	const struct pool_plan plans[POOL_COUNT] = {
		[POOL_WORKERS] = {"worker", config->threads, .spare = 1},
		[POOL_FILES] = {"files", 2, .spare = 14},
		[POOL_DISK] = {"disk", 2, .spare = 2},
		[POOL_QUICK] = {"quick-job", MAX(config->threads, 2), .spare = 2},
		[POOL_SLOW] = {"slow-job", config->jobs, .spare = 1},
		[POOL_BUCKET] = {"bucket", config->fetches, .spare = 2},
		[POOL_DOWNLOAD] = {"download", config->fetches, .spare = 2},
		[POOL_UPLOAD] = {"upload", 4, .spare = 4, .is_bulk = true},
		[POOL_PIECES] = {"pieces", 2, .spare = 4, .is_bulk = true},
	};
	int r = 0;
	for (size_t i = 0; r == 0 && i < POOL_COUNT; i++)
		r = pool_new(loop->base, &plans[i], &loop->pools[i], err);
	return r;
}

void loop_clear(struct loop *loop)
{
	for (size_t i = 0; i < POOL_COUNT; i++)
		pool_free(loop->pools[i]);
	if (loop->base)
		event_base_free(loop->base);
}

void loop_submit(struct loop *loop, enum pool_id id, struct task *task)
{
	if (id == POOL_NONE) {
		task->run(task);
		task->done(task);
	} else {
		pool_submit(loop->pools[id], task);
	}
}

bool loop_pools_are_idle(const struct loop *loop)
{
	for (size_t i = 0; i < POOL_COUNT; i++)
		if (loop->pools[i] && !pool_is_idle(loop->pools[i]))
			return false;
	return true;
}

static bool poll_for_request(void *context)
{
	struct loop *loop = context;
	event_base_loop(loop->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
	return loop->replied || loop->over;
}

int loop_run(struct loop *loop, struct symd_error *err)
{
	while (!loop->over) {
		bool expects_request = loop->replied;
		loop->replied = false;
		if (expects_request && spin_until(&loop->spinner, poll_for_request, loop))
			continue;
		if (event_base_loop(loop->base, EVLOOP_ONCE) < 0)
			return fail_errno(err, "the event loop failed");
	}
	return 0;
}
