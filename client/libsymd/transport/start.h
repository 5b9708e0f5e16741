/* Starts a daemon for the user, from inside someone else's program. */
#pragma once

#include <symd.h>
#include <sys/types.h>

#include "base/error.h"

struct starter {
	/* Either is NULL if it has no usable folder, and `obstacle` then says why. That is no
	 * failure yet: a daemon that listens elsewhere needs neither. */
	char *socket_path;
	char *cache_dir;
	struct symd_error obstacle;
	char *daemon_path; /* NULL until it is needed, unless the caller chose it */
	pid_t child;       /* the daemon that we started and have not reaped, or 0 */
};

int starter_init(struct starter *starter, const struct symd_options *options,
		 struct symd_error *err);
/* Fails with the obstacle, if there is one. */
int starter_check(const struct starter *starter, struct symd_error *err);
void starter_clear(struct starter *starter);

/* Whether a daemon of ours would be allowed more, in any respect, than one with `allowances`. */
bool starter_can_do_better(struct starter *starter, const uint64_t *allowances, size_t count);

/* One effort to get a daemon listening. It starts as zero. */
struct start_attempt {
	uint64_t deadline_ms;
	unsigned pauses;
	unsigned failures;
};

/* Call it each time that nothing listens. It starts a daemon unless ours is on its way, and waits a
 * little. It fails once there is no more hope. */
int starter_advance(struct starter *starter, struct start_attempt *attempt, struct symd_error *err);

/* Collects our daemon if it has ended, and returns its wait status or else 0. */
int starter_reap(struct starter *starter);
