/* A client of the Unix socket: frames in, requests, frames out. */
#pragma once

#include "daemon/requests/request.h"

struct connections {
	struct dispatcher *dispatcher;
	LIST_HEAD(, socket_connection) list;
};

/* Takes over a connected, nonblocking socket. A user past a budget is told so, and closed. */
void connection_open(struct connections *connections, int fd);

/* Takes no request but those that were sent already; each connection closes once it is answered. */
void connections_drain(struct connections *connections);
/* Closes each connection in the loop's next turn, answered or not. */
void connections_drop(struct connections *connections);
