/* A real daemon in this process, for the targets that talk to one. */
#pragma once

#include "daemon/daemon.h"

/* Starts it at the first call, with the further `option`, and frees it at exit. Its folder is both
 * its cache and its debug directory. It runs only while the caller turns its loop. */
struct daemon *world_daemon(const char *option);
