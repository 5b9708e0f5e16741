/* Requests to the daemon, over a connection that is made again whenever it is found lost. */
#pragma once

#include <symd.h>

#include "base/spin.h"
#include "libsymd/transport/call.h"
#include "libsymd/transport/start.h"
#include "proto/sender.h"

/* What the daemon said of itself when the connection was last made. */
struct greeting {
	uint32_t part_format;
	size_t max_request_bytes;
	size_t max_batch;
	size_t max_modules;
	size_t max_files;
	bool is_restricted;    /* by its starter's limits, and we could start a better one */
	bool lacks_debuginfod; /* its starter did not name all the servers that we do */
};

struct connection {
	struct server *server; /* if there is one, it takes the place of the socket */
	struct starter starter;
	char *service_path; /* a socket to try before the starter's, or NULL */
	bool may_start;
	unsigned replacement_count; /* of restricted daemons */
	uint32_t patience_ms;       /* how long the daemon may stay silent */

	int fd;           /* -1 when there is none */
	const char *path; /* of the socket that was last connected to */
	pid_t owner;      /* the process that made `fd`; a forked child makes its own */
	ino_t inode;
	struct greeting greeting;
	uint64_t next_id;
	struct sender sender;
	struct inbox inbox;
	struct spinner spinner;
};

/* No request waits longer than this for a build, so that silence can be told from work. */
#define LONGEST_WAIT_MS 10000

/* Fails with ECONNREFUSED if no daemon listens and none may be started. Clear it even then. */
int connection_open(struct connection *connection, const struct symd_options *options,
		    struct symd_error *err);
void connection_clear(struct connection *connection);

/* Makes the calls, several at a time, and decodes their replies into `arena`. A refusal by the
 * daemon is a failure, with the daemon's code and words. */
int connection_call(struct connection *connection, struct client_call *calls, size_t count,
		    struct arena *arena, struct symd_error *err);

/* Whether the daemon answers on a second connection, however busy the first one is. */
bool connection_is_alive(const struct connection *connection);

/* Asks the daemon to end, and waits until it has. */
int connection_stop_daemon(struct connection *connection, struct symd_error *err);

/* ---- exchange.c, for connection.c ---- */

/* Waits up to `wait_ms` in all, however many signals come. Fails with -EAGAIN after that. */
int wait_for_events(int fd, short events, uint32_t wait_ms);

/* Like connection_call(), for those calls that have no reply yet, on the socket as it is. Fails
 * with ECONNRESET if that is lost. Sets `ret_in_step` if it can be used again after a failure. */
int exchange(struct connection *connection, struct client_call *calls, size_t count,
	     struct arena *arena, bool *ret_in_step, struct symd_error *err);
