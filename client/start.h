/* Starts a daemon for the user, from inside someone else's program. */
#pragma once

#include <symd.h>
#include <sys/types.h>

#include "base/error.h"

struct starter {
	char *socket_path;
	char *cache_dir;
	char *daemon_path; /* NULL until it is needed, unless the caller chose it */
	pid_t child;       /* the daemon that we started and have not reaped, or 0 */
};

int starter_init(struct starter *starter, const struct symd_options *options, struct error *err);
void starter_clear(struct starter *starter);

/* One effort to get a daemon listening. It starts as zero. */
struct start_attempt {
	uint64_t deadline_ms;
	unsigned pauses;
	unsigned failures;
};

/* Call it each time that nothing listens. It starts a daemon unless ours is on its way, and waits a
 * little. It fails once there is no more hope. */
int starter_advance(struct starter *starter, struct start_attempt *attempt, struct error *err);

/* Collects our daemon if it has ended, and returns its wait status or else 0. */
int starter_reap(struct starter *starter);
