/* The listening socket: the daemon's own, or the one that systemd has passed. */
#pragma once

#include "base/error.h"

struct daemon;
struct listener;

/* Starts accepting clients. A daemon holds a lock beside its own socket for as long
 * as it listens; this fails with EADDRINUSE if another has it. */
int listener_open(struct daemon *daemon, struct listener **ret, struct error *err);
/* Removes the daemon's own socket, and lets the next daemon start. Accepts NULL. */
void listener_close(struct listener *listener);
DEFINE_OWNED(listener, listener_close);
