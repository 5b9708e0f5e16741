/* A daemon for one command, with a cache that is deleted afterwards. Unlike one that is started on
 * demand, it has all of the command's environment, and so its credentials. */
#pragma once

#include <symd.h>
#include <sys/types.h>

#include "base/buffer.h"

/* Zero is not started. */
struct private_daemon {
	pid_t pid;
	struct buffer folder;
	struct buffer socket;
};

/* Starts the symd that lies beside this program, with one more option and its value, and waits
 * until it listens on `socket`. Clear it after a failure too. */
int private_daemon_start(struct private_daemon *daemon, const char *option, const char *value,
			 struct symd_error *err);

void private_daemon_clear(struct private_daemon *daemon);
