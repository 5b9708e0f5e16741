/* The daemon: it joins the layers, and starts and stops them. docs/daemon.md is its map. */
#pragma once

#include "daemon/http/server.h"
#include "daemon/socket/listener.h"

struct daemon {
	struct globals globals;
	struct loop loop;
	struct users users;
	struct modules modules;
	struct sweeper sweeper;
	struct dispatcher dispatcher;
	struct connections connections;
	struct listener *listener;
	struct http_server *http; /* or NULL */

	struct event *tick;
	struct event *grace;
	struct event *signal;
	struct event *wake;
	int signal_fd;
	uint64_t busy_ms; /* when it last had a client or a job */
	uint64_t requests_at_tick;
	bool memory_is_trimmed;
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
