/* Where clients and the daemon meet, and where the cache is. */
#pragma once

#include <sys/un.h>

#include "base/error.h"

#define SOCKET_NAME "symd-1.sock"
#define SYSTEM_SOCKET_DIR "/run/symd"
#define SYSTEM_SOCKET SYSTEM_SOCKET_DIR "/" SOCKET_NAME

/* Each result is an absolute path, which the caller frees. An empty string counts as NULL, and an
 * empty variable as unset. */

/* `chosen`, else $SYMD_CACHE_DIR, else symd in $XDG_CACHE_HOME or ~/.cache, else, with no home, a
 * folder beside the user's sockets. */
int paths_cache_dir(const char *chosen, char **ret, struct symd_error *err);

/* `chosen`, else $SYMD_SOCKET, else a socket whose name follows `cache_dir`, in the user's folder:
 * $XDG_RUNTIME_DIR/symd or /tmp/symd-UID. That is created, and must be the user's alone. */
int paths_socket(const char *chosen, const char *cache_dir, char **ret, struct symd_error *err);

/* The socket of a service to prefer to a daemon of one's own: the system's, else the user's
 * ($XDG_RUNTIME_DIR/symd/symd-1.sock). It is NULL if neither exists, or if the caller or the
 * environment has chosen a socket or a cache directory. */
int paths_service_socket(const char *chosen_socket, const char *chosen_cache_dir, char **ret,
			 struct symd_error *err);

/* Fails with ENAMETOOLONG for a path that no socket can have. */
int paths_socket_address(const char *path, struct sockaddr_un *ret, struct symd_error *err);
