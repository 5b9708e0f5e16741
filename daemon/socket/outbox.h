/* Replies on their way into a socket that does not block. libevent's buffers cannot carry
 * descriptors: it never calls sendmsg(). */
#pragma once

#include "daemon/requests/request.h"

struct outbox {
	int socket;
	struct request_queue requests;
	size_t sent; /* of the first one's output */
};

/* The socket stays the caller's. */
void outbox_init(struct outbox *outbox, int socket);
/* Frees the requests that are left. */
void outbox_clear(struct outbox *outbox);

/* Takes over a request that was delivered. */
void outbox_add(struct outbox *outbox, struct request *request);

/* Sends the first reply. Returns 1 and hands back its request if all of it went; 0 if there is
 * none, or the socket is full; or a negative errno. */
int outbox_send(struct outbox *outbox, struct request **ret);
