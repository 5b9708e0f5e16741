#include "daemon/socket/turnstile.h"

#include "daemon/daemon.h"

static bool has_room(const struct user *user)
{
	return user->used[RESOURCE_BATCHES] < user->daemon->users.limits[RESOURCE_BATCHES];
}

/* The first in line stays there until it yields, so that one turn is granted at a time. */
static void grant_next(struct user *user)
{
	struct turn *first = TAILQ_FIRST(&user->turns);
	if (first && first->state == TURN_WAITING && has_room(user)) {
		first->state = TURN_GRANTED;
		event_active(first->event, 0, 0);
	}
}

bool turnstile_pass(struct user *user, struct turn *turn)
{
	if (turn->state != TURN_NONE)
		return turn->state == TURN_GRANTED;
	if (has_room(user) && TAILQ_EMPTY(&user->turns))
		return true;
	turn->state = TURN_WAITING;
	TAILQ_INSERT_TAIL(&user->turns, turn, link);
	return false;
}

void turnstile_leave(struct user *user, struct turn *turn)
{
	if (turn->state == TURN_NONE)
		return;
	turn->state = TURN_NONE;
	TAILQ_REMOVE(&user->turns, turn, link);
	grant_next(user);
}

void turnstile_yield(struct user *user, struct turn *turn)
{
	if (turn->state == TURN_GRANTED)
		turnstile_leave(user, turn);
}

void turnstile_count(struct user *user, int change)
{
	user_charge(user, RESOURCE_BATCHES, change);
	grant_next(user);
}
