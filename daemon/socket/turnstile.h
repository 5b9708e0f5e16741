/* Large requests wait in their sockets, where they cost the daemon nothing, until workers are
 * nearly free for them. The connections of a user take turns, and small requests pass them all. */
#pragma once

#include <event2/event.h>

#include "daemon/user.h"

struct turn {
	struct event *event; /* made active when the turn has come */
	enum {
		TURN_NONE,
		TURN_WAITING,
		TURN_GRANTED
	} state;
	TAILQ_ENTRY(turn) link;
};

/* Whether a large request may be read now. If not, the turn waits in line. */
bool turnstile_pass(struct user *user, struct turn *turn);
/* Gives up a turn that was granted, whether or not it was used. */
void turnstile_yield(struct user *user, struct turn *turn);
/* Also leaves the line. */
void turnstile_leave(struct user *user, struct turn *turn);

/* Counts the user's batches that workers have, and lets the next in line go if there is room. */
void turnstile_count(struct user *user, int change);
