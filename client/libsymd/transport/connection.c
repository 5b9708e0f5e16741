#include "libsymd/transport/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "index/format.h"
#include "libsymd/transport/server.h"
#include "proto/paths.h"

/* Room for a batch of stacks. The kernel grants at most net.core.wmem_max. */
#define SEND_BUFFER_SIZE MIB
/* A daemon that is leaving, and one that was killed, each cost a try. */
#define MAX_TRIES 5
/* Two clients that are each allowed more in some respect must not take turns for ever. */
#define MAX_REPLACEMENTS 3
#define CONNECT_PAUSE_US 10000
#define PATIENCE_MS 60000
/* For a caller that has set a timeout of its own. */
#define GRACE_MS 10000

/* After fork(), the program may have closed our descriptor and used its number again. */
static void disconnect(struct connection *connection)
{
	struct stat st;
	if (connection->fd >= 0 && fstat(connection->fd, &st) == 0 && S_ISSOCK(st.st_mode) &&
	    st.st_ino == connection->inode)
		close(connection->fd);
	connection->fd = -1;
	inbox_clear(&connection->inbox);
}

static int peer_of(int fd, struct ucred *ret, struct symd_error *err)
{
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, ret, &(socklen_t){sizeof(*ret)}) < 0)
		return fail_errno(err, "cannot tell who runs the daemon");
	return 0;
}

/* The daemon is given our files, and we map its parts unchecked. */
static int check_peer(int fd, const char *path, struct symd_error *err)
{
	struct ucred peer;
	int r = peer_of(fd, &peer, err);
	struct stat folder;
	if (r < 0 || peer.uid == 0 || peer.uid == geteuid() ||
	    (stat(SYSTEM_SOCKET_DIR, &folder) == 0 && folder.st_uid == peer.uid))
		return r;
	return fail(
		err, EPERM,
		"the daemon at %s is run by user %u, who is not you, root or the service's user",
		path, peer.uid);
}

/* A program that has closed a standard stream would otherwise print into our socket. */
static int new_socket(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_SIZE}, sizeof(int));
	if (fd > STDERR_FILENO)
		return MOVE_FD(fd);
	return fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

/* A full backlog gives EAGAIN, and nothing tells when it has room again. */
static int connect_within(int fd, const struct sockaddr_un *address, uint32_t wait_ms)
{
	uint64_t deadline_ms = monotonic_ms() + wait_ms;
	while (connect(fd, (const struct sockaddr *)address, sizeof(*address)) < 0) {
		if (errno != EAGAIN)
			return -errno;
		if (monotonic_ms() >= deadline_ms)
			return -ETIMEDOUT;
		usleep(CONNECT_PAUSE_US);
	}
	return 0;
}

static int connect_to(struct connection *connection, const char *path, struct symd_error *err)
{
	struct sockaddr_un address;
	int r = paths_socket_address(path, &address, err);
	if (r < 0)
		return r;

	struct stat st;
	AUTO_CLOSE int fd = new_socket();
	if (fd < 0 || fstat(fd, &st) < 0)
		return fail_errno(err, "cannot make a socket");

	r = connect_within(fd, &address, connection->patience_ms);
	if (r == -ENOENT || r == -ECONNREFUSED)
		return fail(err, ECONNREFUSED, "no daemon is listening at %s", path);
	if (r < 0)
		return fail(err, -r, "cannot connect to %s: %s", path, strerrordesc_np(-r));
	if ((r = check_peer(fd, path, err)) < 0)
		return r;

	connection->fd = MOVE_FD(fd);
	connection->path = path;
	connection->owner = getpid();
	connection->inode = st.st_ino;
	return 0;
}

static int connect_or_start(struct connection *connection, struct symd_error *err)
{
	if (connection->service_path && connect_to(connection, connection->service_path, NULL) == 0)
		return 0;

	struct starter *starter = &connection->starter;
	if (!starter->socket_path)
		return starter_check(starter, err);

	struct start_attempt attempt = {0};
	int r;
	while ((r = connect_to(connection, starter->socket_path, err)) == -ECONNREFUSED &&
	       connection->may_start)
		if ((r = starter_advance(starter, &attempt, err)) < 0)
			break;
	return r;
}

/* A daemon that states no limit has ours. */
static size_t within(uint32_t stated, size_t ours)
{
	return stated ? MIN(stated, ours) : ours;
}

static bool has_word(struct bytes text, struct bytes word)
{
	for (size_t start = 0, end; start < text.size; start = end + 1) {
		for (end = start; end < text.size && text.data[end] != ' ';)
			end++;
		if (bytes_equal(bytes_of(text.data + start, end - start), word))
			return true;
	}
	return false;
}

static bool lacks_any_url(struct bytes theirs, const char *ours)
{
	for (size_t length; ours && *(ours += strspn(ours, " ")); ours += length) {
		length = strcspn(ours, " ");
		if (!has_word(theirs, bytes_of(ours, length)))
			return true;
	}
	return false;
}

static int greet(struct connection *connection, struct symd_error *err)
{
	Symd__HelloRequest hello = SYMD__HELLO_REQUEST__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.part_formats = (uint32_t[]){PART_FORMAT};
	hello.n_part_formats = 1;
	hello.serves_side_files = true;

	SCOPED(arena) arena = {0};
	struct client_call call = CALL(HELLO, .hello = &hello);
	int r = connection->server ? server_call(connection->server, &call, 1, &arena, err)
				   : exchange(connection, &call, 1, &arena, &(bool){0}, err);
	if (r < 0) {
		disconnect(connection);
		return r;
	}

	const Symd__HelloReply *reply = call.reply->hello;
	connection->greeting = (struct greeting){
		.part_format = reply->part_format,
		.max_request_bytes = within(reply->max_request_bytes, MAX_REQUEST_BYTES),
		.max_batch = within(reply->max_batch, MAX_BATCH),
		.max_modules = within(reply->max_modules, MAX_MODULES),
		.max_files = within(reply->max_files, MAX_FILES),
	};
	const Symd__OnDemand *kept = reply->on_demand;
	if (kept && connection->may_start && !connection->server) {
		connection->greeting.is_restricted = starter_can_do_better(
			&connection->starter, kept->allowances, kept->n_allowances);
		connection->greeting.lacks_debuginfod = lacks_any_url(
			bytes_from_wire(kept->debuginfod_urls), secure_getenv("DEBUGINFOD_URLS"));
	}
	return 0;
}

/* The daemon gives up its socket before it replies, and still answers the requests that it has. */
static int ask_to_stop(struct connection *connection, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	Symd__StopRequest stop = SYMD__STOP_REQUEST__INIT;
	struct client_call call = CALL(STOP, .stop = &stop);
	int r = exchange(connection, &call, 1, &arena, &(bool){0}, err);
	return r == -ECONNRESET ? 0 : r;
}

static int ensure_connected(struct connection *connection, struct symd_error *err)
{
	if (connection->fd >= 0 && connection->owner == getpid())
		return 0;
	for (;; connection->replacement_count++) {
		disconnect(connection);
		int r = connect_or_start(connection, err);
		if (r < 0 || (r = greet(connection, err)) < 0)
			return r;
		if (!connection->greeting.is_restricted ||
		    connection->replacement_count == MAX_REPLACEMENTS)
			return 0;
		if ((r = ask_to_stop(connection, err)) < 0)
			return r;
	}
}

bool connection_is_alive(const struct connection *connection)
{
	SCOPED(connection) probe = {
		.patience_ms = connection->patience_ms,
		.fd = -1,
		.greeting = {.max_request_bytes = MAX_REQUEST_BYTES},
		.next_id = 1,
	};
	int r = connect_to(&probe, connection->path, NULL);
	if (r == 0)
		r = greet(&probe, NULL);
	/* One that refuses is alive, and one that is leaving ends the first connection too. */
	return r != -ETIMEDOUT;
}

int connection_call(struct connection *connection, struct client_call *calls, size_t count,
		    struct arena *arena, struct symd_error *err)
{
	if (connection->server)
		return server_call(connection->server, calls, count, arena, err);

	int r = -ECONNRESET;
	for (unsigned tries = 0; r == -ECONNRESET && tries < MAX_TRIES; tries++) {
		bool in_step = false;
		if ((r = ensure_connected(connection, err)) == 0 && count)
			r = exchange(connection, calls, count, arena, &in_step, err);
		if (r < 0 && !in_step)
			disconnect(connection);
	}
	return r;
}

static int open_server(struct connection *connection, const char *url, const char *token,
		       struct symd_error *err)
{
	int r = server_open(url, token ? token : secure_getenv("SYMD_TOKEN"),
			    connection->patience_ms, &connection->server, err);
	if (r < 0)
		return r;
	connection->path = server_url(connection->server);
	return greet(connection, err);
}

int connection_open(struct connection *connection, const struct symd_options *options,
		    struct symd_error *err)
{
	*connection = (struct connection){
		.may_start = !(options->flags & SYMD_NO_START),
		.patience_ms = options->timeout_ms
				       ? MIN(options->timeout_ms, LONGEST_WAIT_MS) + GRACE_MS
				       : PATIENCE_MS,
		.fd = -1,
		.greeting = {.max_request_bytes = MAX_REQUEST_BYTES},
		.next_id = 1,
	};
	const char *url = options->server_url;
	if (!url && !options->socket_path)
		url = secure_getenv("SYMD_SERVER");
	if (url && *url)
		return open_server(connection, url, options->server_token, err);

	int r = paths_service_socket(options->socket_path, options->cache_dir,
				     &connection->service_path, err);
	if (r == 0)
		r = starter_init(&connection->starter, options, err);
	return r < 0 ? r : connection_call(connection, NULL, 0, NULL, err);
}

void connection_clear(struct connection *connection)
{
	disconnect(connection);
	server_close(connection->server);
	starter_clear(&connection->starter);
	free(connection->service_path);
	sender_clear(&connection->sender);
}

int connection_stop_daemon(struct connection *connection, struct symd_error *err)
{
	if (connection->server)
		return fail(err, EOPNOTSUPP, "a server cannot be stopped from afar");

	/* The socket's daemon may have gone; another is not started just to be stopped. */
	disconnect(connection);
	bool may_start = connection->may_start;
	connection->may_start = false;
	SCOPED(arena) arena = {0};
	Symd__StatusRequest status = SYMD__STATUS_REQUEST__INIT;
	struct client_call call = CALL(STATUS, .status = &status);
	int r = connection_call(connection, &call, 1, &arena, err);
	connection->may_start = may_start;
	struct ucred peer;
	if (r < 0 || (r = peer_of(connection->fd, &peer, err)) < 0)
		return r == -ECONNREFUSED ? 0 : r;

	/* The peer is another process under socket activation, and hidden in a container. */
	bool is_daemon = (uint32_t)peer.pid == call.reply->status->pid;
	AUTO_CLOSE int process = is_daemon ? pidfd_open(peer.pid, 0) : -1;
	r = ask_to_stop(connection, err);
	if (r == 0 &&
	    wait_for_events(process >= 0 ? process : connection->fd, POLLIN, PATIENCE_MS) < 0)
		r = fail(err, ETIMEDOUT, "the daemon at %s does not end", connection->path);
	disconnect(connection);
	starter_reap(&connection->starter);
	return r;
}
