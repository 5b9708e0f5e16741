#include "daemon/socket/listener.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "proto/paths.h"

#define MAX_ACCEPTS_A_TURN 32
#define BACKOFF_MS 100

struct listener {
	struct connections *connections;
	struct globals *globals;
	int fd;
	int lock;
	char *path; /* once bound; NULL for systemd's */
	struct stat bound;
	struct event *acceptable;
	struct event *backoff;
};

/* libevent's evconnlistener accepts for as long as clients keep coming, and serves nobody
 * meanwhile. */
static void on_acceptable(int fd, UNUSED short what, void *context)
{
	struct listener *listener = context;

	for (int i = 0; i < MAX_ACCEPTS_A_TURN; i++) {
		int client = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
		if (client >= 0) {
			connection_open(listener->connections, client);
			continue;
		}
		if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
			return;

		/* The socket stays readable, so without a pause the loop would spin. */
		log_line(&listener->globals->logger, LOG_WARNING, "cannot accept a client: %s",
			 strerrordesc_np(errno));
		if (timer_start(listener->backoff, BACKOFF_MS) == 0)
			event_del(listener->acceptable);
		return;
	}
}

static void on_backoff_end(UNUSED int fd, UNUSED short what, void *context)
{
	struct listener *listener = context;
	if (event_add(listener->acceptable, NULL) < 0)
		timer_start(listener->backoff, BACKOFF_MS);
}

static int adopt_socket(struct listener *listener, int passed_count, struct symd_error *err)
{
	if (passed_count != 1 ||
	    sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, 1, NULL, 0) <= 0)
		return fail(err, EINVAL, "systemd must pass one listening Unix stream socket");
	listener->fd = SD_LISTEN_FDS_START;
	if (fcntl(listener->fd, F_SETFL, O_NONBLOCK) < 0)
		return fail_errno(err, "cannot use the socket from systemd");
	return 0;
}

/* The file stays for good: were it removed, two daemons could lock two files of one name. */
static int take_lock(struct listener *listener, const char *path, struct symd_error *err)
{
	SCOPED(buffer) name = {0};
	buffer_append(&name, path, (size_t)(strrchr(path, '/') - path));
	if (name.size && make_directories(buffer_text(&name)) < 0)
		return fail_errno(err, "cannot create %s", buffer_text(&name));

	buffer_printf(&name, "%s.lock", strrchr(path, '/'));
	listener->lock = open(buffer_text(&name), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (listener->lock < 0)
		return fail_errno(err, "cannot open %s", buffer_text(&name));
	if (flock(listener->lock, LOCK_EX | LOCK_NB) == 0)
		return 0;
	return errno == EWOULDBLOCK ? fail(err, EADDRINUSE, "another symd listens on %s", path)
				    : fail_errno(err, "cannot lock %s", buffer_text(&name));
}

/* A killed daemon leaves its socket. One that answers is systemd's or another program's. */
static int remove_stale_socket(const struct sockaddr_un *address, struct symd_error *err)
{
	const char *path = address->sun_path;
	struct stat st;
	if (lstat(path, &st) < 0)
		return 0;
	if (!S_ISSOCK(st.st_mode))
		return fail(err, EEXIST, "%s exists, and is not a socket", path);

	AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0)
		return fail(err, EADDRINUSE, "another program listens on %s", path);
	return unlink(path) < 0 ? fail_errno(err, "cannot remove %s", path) : 0;
}

static int make_socket(struct listener *listener, const struct config *config,
		       struct symd_error *err)
{
	AUTO_FREE char *path = NULL;
	struct sockaddr_un address;
	int r = paths_socket(config->socket, config->cache_dir, &path, err);
	if (r == 0)
		r = paths_socket_address(path, &address, err);
	if (r == 0)
		r = take_lock(listener, path, err);
	if (r == 0)
		r = remove_stale_socket(&address, err);
	if (r < 0)
		return r;

	listener->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (listener->fd < 0 ||
	    bind(listener->fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return fail_errno(err, "cannot listen on %s", path);
	listener->path = MOVE(path);
	if (lstat(listener->path, &listener->bound) < 0 ||
	    chmod(listener->path, (mode_t)config->socket_mode) < 0 ||
	    listen(listener->fd, SOMAXCONN) < 0)
		return fail_errno(err, "cannot listen on %s", listener->path);
	return 0;
}

int listener_open(struct connections *connections, struct listener **ret, struct symd_error *err)
{
	OWNED(listener) listener = malloc(sizeof(*listener));
	if (!listener)
		return fail_memory(err, "starting");
	*listener = (struct listener){
		.connections = connections,
		.globals = connections->dispatcher->globals,
		.fd = -1,
		.lock = -1,
	};

	int passed_count = sd_listen_fds(true);
	int r = passed_count ? adopt_socket(listener, passed_count, err)
			     : make_socket(listener, listener->globals->config, err);
	if (r < 0)
		return r;

	struct event_base *base = connections->dispatcher->loop->base;
	listener->acceptable =
		event_new(base, listener->fd, EV_READ | EV_PERSIST, on_acceptable, listener);
	listener->backoff = evtimer_new(base, on_backoff_end, listener);
	if (!listener->acceptable || !listener->backoff ||
	    event_add(listener->acceptable, NULL) < 0)
		return fail_memory(err, "starting");

	log_line(&listener->globals->logger, LOG_INFO, "listening on %s, with the cache in %s",
		 listener->path ? listener->path : "the socket from systemd",
		 listener->globals->config->cache_dir);
	*ret = MOVE(listener);
	return 0;
}

bool listener_is_cut_off(const struct listener *listener)
{
	struct stat st;
	if (!listener || !listener->path)
		return false;
	if (lstat(listener->path, &st) < 0)
		return errno == ENOENT || errno == ENOTDIR;
	return st.st_dev != listener->bound.st_dev || st.st_ino != listener->bound.st_ino;
}

void listener_close(struct listener *listener)
{
	if (!listener)
		return;
	if (listener->acceptable)
		event_free(listener->acceptable);
	if (listener->backoff)
		event_free(listener->backoff);
	if (listener->path && !listener_is_cut_off(listener))
		unlink(listener->path);
	/* The lock goes before the socket, so a client that is turned away can start a daemon. */
	close_owned(&listener->lock);
	close_owned(&listener->fd);
	free(listener->path);
	free(listener);
}
