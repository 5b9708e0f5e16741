/* A client of the Unix socket: frames in, calls, frames out. */
#pragma once

#include <sys/queue.h>

struct daemon;

LIST_HEAD(connections, connection);

/* Takes over a connected socket that does not block. A user past a budget is told so, and closed.
 */
void connection_open(struct daemon *daemon, int fd);

/* Takes no request but those that were sent already; each connection closes once it is answered. */
void connections_drain(struct daemon *daemon);
/* Closes each connection in the loop's next turn, answered or not. */
void connections_drop(struct daemon *daemon);
