/* Large requests wait in their sockets, where they cost the daemon nothing, until workers are
 * nearly free for them. A user's connections take turns, and small requests never wait. */
#pragma once

#include "daemon/modules/user.h"

/* A connection's place in its user's queue. */
struct throttle_ticket {
	struct event *event; /* made active when the ticket is granted */
	enum {
		TICKET_NONE,
		TICKET_WAITING,
		TICKET_GRANTED
	} state;
	TAILQ_ENTRY(throttle_ticket) link;
};

/* Whether a large request may be read now. If not, the ticket joins the queue. */
bool throttle_admit(struct user *user, struct throttle_ticket *ticket);
/* Gives up a ticket that was granted, whether or not it was used. */
void throttle_release(struct user *user, struct throttle_ticket *ticket);
/* Also leaves the queue. */
void throttle_leave(struct user *user, struct throttle_ticket *ticket);

/* Counts the user's batches that workers have, and lets the next in line go if there is room. */
void throttle_count_batches(struct user *user, int change);
