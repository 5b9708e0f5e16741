#include "daemon/socket/listener.h"

#include <event2/listener.h>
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
	struct evconnlistener *acceptor;
	struct event *pause;
	unsigned accept_count;
};

static void pause_accepting(struct listener *listener, uint64_t pause_ms)
{
	if (timer_start(listener->pause, pause_ms) == 0)
		evconnlistener_disable(listener->acceptor);
}

static void on_pause_end(UNUSED int fd, UNUSED short what, void *context)
{
	struct listener *listener = context;
	if (evconnlistener_enable(listener->acceptor) < 0)
		pause_accepting(listener, BACKOFF_MS);
}

/* libevent would accept for as long as clients keep coming, and serve nobody meanwhile. */
static void on_accept(UNUSED struct evconnlistener *acceptor, int fd,
		      UNUSED struct sockaddr *address, UNUSED int size, void *context)
{
	struct listener *listener = context;
	connection_open(listener->connections, fd);
	if (++listener->accept_count % MAX_ACCEPTS_A_TURN == 0)
		pause_accepting(listener, 0);
}

/* The socket stays readable, so without a pause the loop would spin. */
static void on_error(UNUSED struct evconnlistener *acceptor, void *context)
{
	struct listener *listener = context;
	log_line(&listener->globals->logger, LOG_WARNING, "cannot accept a client: %s",
		 strerrordesc_np(errno));
	pause_accepting(listener, BACKOFF_MS);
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
	listener->acceptor = evconnlistener_new(base, on_accept, listener, LEV_OPT_CLOSE_ON_EXEC, 0,
						listener->fd);
	listener->pause = evtimer_new(base, on_pause_end, listener);
	if (!listener->acceptor || !listener->pause)
		return fail_memory(err, "starting");
	evconnlistener_set_error_cb(listener->acceptor, on_error);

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
	if (listener->acceptor)
		evconnlistener_free(listener->acceptor);
	event_clear(&listener->pause);
	if (listener->path && !listener_is_cut_off(listener))
		unlink(listener->path);
	/* The lock goes before the socket, so a client that is turned away can start a daemon. */
	close_owned(&listener->lock);
	close_owned(&listener->fd);
	free(listener->path);
	free(listener);
}
