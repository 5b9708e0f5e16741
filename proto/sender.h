/* Sends one request at a time. Its copies of stacks go to the socket from where they lie.
 * Packed by protobuf-c alone, 256 whole stacks take about 1.3 times as long, and steps 1.1. */
#pragma once

#include "proto/frame.h"

/* Zero has nothing to send. */
struct sender {
	struct buffer packed; /* all but the long copies */
	ARRAY(struct iovec) runs;
	size_t next_run;
	size_t sent; /* bytes of this frame */
};

void sender_clear(struct sender *sender);

/* Replaces what is left to send. The copies of stacks must stay as they are until it has gone.
 * Fails as frame_append() does. */
int sender_load(struct sender *sender, const Symd__Request *request, size_t limit,
		struct symd_error *err);

static inline bool sender_is_busy(const struct sender *sender)
{
	return sender->next_run < sender->runs.count;
}

static inline void sender_cancel(struct sender *sender)
{
	sender->runs.count = 0;
}

/* One frame_send() of what is left. Returns 0 or a negative errno. */
int sender_send(struct sender *sender, int socket, const int *fds, size_t fd_count);
