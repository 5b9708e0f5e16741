/* A daemon for one command, with a cache that is deleted afterwards. Unlike one that is started on
 * demand, it has all of the command's environment, and so its credentials. */
#pragma once

#include "cli/cli.h"

/* Zero is one that was not started. */
struct private_daemon {
	pid_t pid;
	struct buffer folder;
	struct buffer socket;
};

/* Starts symd with one more option and its value, and connects `cli` to it. */
int private_daemon_start(struct private_daemon *daemon, struct cli *cli, const char *option,
			 const char *value, struct symd_error *err);
void private_daemon_clear(struct private_daemon *daemon);
