/* Replies on their way into a socket that does not block. */
#pragma once

#include "daemon/call.h"

struct outbox {
	int socket;
	struct call_queue calls;
	size_t sent; /* of the first one's output */
};

/* The socket stays the caller's. */
void outbox_init(struct outbox *outbox, int socket);
/* Frees the calls that are left. */
void outbox_clear(struct outbox *outbox);

/* Takes over a call that was delivered. */
void outbox_add(struct outbox *outbox, struct call *call);

static inline bool outbox_is_empty(const struct outbox *outbox)
{
	return TAILQ_EMPTY(&outbox->calls);
}

/* Sends the first reply. Returns 1 and hands back its call if all of it went; 0 if there is none,
 * or the socket is full; or a negative errno. */
int outbox_send(struct outbox *outbox, struct call **ret);
