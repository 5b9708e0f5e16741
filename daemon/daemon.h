/* The daemon: one event loop, which owns all of this but the commons. docs/daemon.md is its map. */
#pragma once

#include <time.h>

#include "daemon/call.h"
#include "daemon/loop.h"
#include "daemon/modules/janitor.h"
#include "daemon/socket/connection.h"
#include "daemon/socket/listener.h"

enum pool_id {
	POOL_WORKERS, /* large batches */
	POOL_FILES,   /* whatever touches a client's descriptor */
	POOL_LANES,   /* the first of one for each enum lane */
	POOL_COUNT = POOL_LANES + LANE_COUNT,
};

enum daemon_event {
	EVENT_TICK,
	EVENT_GRACE,
	EVENT_SIGNAL,
	EVENT_COUNT,
};

struct daemon {
	struct commons commons;
	struct event_base *base;
	struct loop loop;
	struct event *events[EVENT_COUNT];
	int signal_fd;
	struct pool *pools[POOL_COUNT];

	struct listener *listener;
	struct http_server *http; /* or NULL */
	struct connections connections;
	struct users users;
	struct calls calls;
	struct workspaces workspaces;
	struct jobs jobs;
	struct janitor janitor;

	uint64_t last_generation;
	uint64_t started_ms;
	uint64_t busy_ms; /* when it last had a client or a job */
	bool stopping;
	bool grace_is_over;
};

/* Sets up all but the listener. `config`, with its cache directory resolved, and `helper_dir` must
 * outlive the daemon. Call it before there is a second thread: it blocks signals. */
int daemon_new(const struct config *config, const char *helper_dir, struct daemon **ret,
	       struct symd_error *err);
/* Ends the jobs and waits for them. Accepts NULL. */
void daemon_free(struct daemon *daemon);
DEFINE_OWNED(daemon, daemon_free);

/* Listens and serves until it is stopped and has answered. Fails as listener_open() does. */
int daemon_run(struct daemon *daemon, struct symd_error *err);

/* Stops listening, and leaves once the requests in flight are answered. */
void daemon_stop(struct daemon *daemon, const char *why);
/* For transports: a client has gone. */
void daemon_note_departure(struct daemon *daemon);

static inline int timer_start(struct event *timer, uint64_t delay_ms)
{
	struct timeval delay = {(time_t)(delay_ms / 1000), (suseconds_t)(delay_ms % 1000 * 1000)};
	return event_add(timer, &delay);
}

static inline uint64_t wall_clock_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}
