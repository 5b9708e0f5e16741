#include "daemon/requests/throttle.h"

static bool has_room(const struct user *user)
{
	return user->used[RESOURCE_BATCHES] < user->users->limits[RESOURCE_BATCHES];
}

/* The first in line stays there until it is released, so that one ticket is granted at a time. */
static void grant_next(struct user *user)
{
	struct throttle_ticket *first = TAILQ_FIRST(&user->tickets);
	if (first && first->state == TICKET_WAITING && has_room(user)) {
		first->state = TICKET_GRANTED;
		event_active(first->event, 0, 0);
	}
}

bool throttle_admit(struct user *user, struct throttle_ticket *ticket)
{
	if (ticket->state != TICKET_NONE)
		return ticket->state == TICKET_GRANTED;
	if (has_room(user) && TAILQ_EMPTY(&user->tickets))
		return true;
	ticket->state = TICKET_WAITING;
	TAILQ_INSERT_TAIL(&user->tickets, ticket, link);
	return false;
}

void throttle_leave(struct user *user, struct throttle_ticket *ticket)
{
	if (ticket->state == TICKET_NONE)
		return;
	ticket->state = TICKET_NONE;
	TAILQ_REMOVE(&user->tickets, ticket, link);
	grant_next(user);
}

void throttle_release(struct user *user, struct throttle_ticket *ticket)
{
	if (ticket->state == TICKET_GRANTED)
		throttle_leave(user, ticket);
}

void throttle_count_batches(struct user *user, int change)
{
	user_charge(user, RESOURCE_BATCHES, change);
	grant_next(user);
}
