/* The listening socket: the daemon's own, or the one that systemd has passed. */
#pragma once

#include "daemon/socket/connection.h"

struct listener;

/* Starts accepting clients. A daemon holds a lock beside its own socket for as long
 * as it listens; this fails with EADDRINUSE if another has it. */
int listener_open(struct connections *connections, struct listener **ret, struct symd_error *err);
/* Whether the daemon's own socket has been deleted or replaced. No client can reach it then, and
 * its lock keeps them from starting another. Accepts NULL. */
bool listener_is_cut_off(const struct listener *listener);
/* Removes the daemon's own socket, and lets the next daemon start. Accepts NULL. */
void listener_close(struct listener *listener);
DEFINE_OWNED(listener, listener_close);
