#include "daemon/daemon.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "daemon/common/machine.h"
#include "daemon/http/server.h"
#include "daemon/modules/known_file.h"

#define TICK_MS 1000
/* How long a stopping daemon waits for jobs, then for clients to read, then for its threads. */
#define JOB_GRACE_MS 10000
#define READER_GRACE_MS 2000
#define THREAD_GRACE_MS 5000

static uint64_t tick_interval_ms(const struct daemon *daemon)
{
	uint64_t interval_ms = TICK_MS, watchdog_us;
	if (daemon->commons.config->idle_exit_ms)
		interval_ms = MIN(interval_ms, daemon->commons.config->idle_exit_ms / 2);
	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		interval_ms = MIN(interval_ms, watchdog_us / 2000);
	return MAX(interval_ms, 1);
}

static bool has_clients(const struct daemon *daemon)
{
	return daemon->users.used[RESOURCE_CONNECTIONS] > 0;
}

static void on_tick(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	sd_notify(false, "WATCHDOG=1");
	if (listener_is_cut_off(daemon->listener))
		daemon_stop(daemon, "its socket was removed");
	if (!daemon->stopping)
		janitor_tick(daemon);

	uint64_t idle_exit_ms = daemon->commons.config->idle_exit_ms;
	if (has_clients(daemon) || daemon->users.used[RESOURCE_JOBS])
		daemon->busy_ms = monotonic_ms();
	else if (idle_exit_ms && monotonic_ms() - daemon->busy_ms >= idle_exit_ms)
		daemon_stop(daemon, "it is idle");
}

static void on_grace_end(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	if (daemon->grace_is_over) {
		connections_drop(daemon);
		http_server_drop(daemon->http);
		return;
	}
	daemon->grace_is_over = true;
	timer_start(daemon->events[EVENT_GRACE], READER_GRACE_MS);
	calls_expire(daemon);
}

/* A second signal cuts the wait short. */
static void on_signal(int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	struct signalfd_siginfo info;
	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (daemon->stopping)
		on_grace_end(-1, 0, daemon);
	else
		daemon_stop(daemon, "it got a signal");
}

void daemon_stop(struct daemon *daemon, const char *why)
{
	if (daemon->stopping)
		return;
	daemon->stopping = true;
	log_line(&daemon->commons.logger, LOG_INFO, "stopping, since %s", why);
	sd_notify(false, "STOPPING=1");
	listener_close(MOVE(daemon->listener));
	connections_drain(daemon);
	http_server_drain(daemon->http);
	timer_start(daemon->events[EVENT_GRACE], JOB_GRACE_MS);
	daemon_note_departure(daemon);
}

void daemon_note_departure(struct daemon *daemon)
{
	daemon->busy_ms = monotonic_ms();
	daemon->loop.over = daemon->stopping && !has_clients(daemon);
}

/* A starter may have left SIGCHLD ignored, which would leave helpers nothing to wait for. */
static int take_signals(void)
{
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int start_events(struct daemon *daemon, struct symd_error *err)
{
	daemon->signal_fd = take_signals();
	daemon->commons.cancel_fd = eventfd(0, EFD_CLOEXEC);
	daemon->base = event_base_new();
	if (daemon->signal_fd < 0 || daemon->commons.cancel_fd < 0 || !daemon->base)
		return fail_errno(err, "cannot start the event loop");

	struct event **events = daemon->events;
	events[EVENT_TICK] = event_new(daemon->base, -1, EV_PERSIST, on_tick, daemon);
	events[EVENT_GRACE] = evtimer_new(daemon->base, on_grace_end, daemon);
	events[EVENT_SIGNAL] =
		event_new(daemon->base, daemon->signal_fd, EV_READ | EV_PERSIST, on_signal, daemon);
	if (!events[EVENT_TICK] || !events[EVENT_GRACE] || !events[EVENT_SIGNAL] ||
	    event_add(events[EVENT_SIGNAL], NULL) < 0 ||
	    timer_start(events[EVENT_TICK], tick_interval_ms(daemon)) < 0)
		return fail_memory(err, "starting");
	return calls_init(daemon, err);
}

/* Each pool has threads beyond one owner's share, so that nobody can take them all. */
static int start_pools(struct daemon *daemon, struct symd_error *err)
{
	const struct config *config = daemon->commons.config;
	const struct {
		const char *name;
		size_t share;
		size_t spare;
	} plans[POOL_COUNT] = {
		[POOL_WORKERS] = {"worker", config->threads, 1},
		[POOL_FILES] = {"files", 2, 14},
		[POOL_LANES + LANE_DISK] = {"disk", 2, 2},
		[POOL_LANES + LANE_QUICK] = {"quick-job", MAX(config->threads, 2), 2},
		[POOL_LANES + LANE_SLOW] = {"slow-job", config->jobs, 1},
		[POOL_LANES + LANE_BUCKET] = {"bucket", config->fetches, 2},
		[POOL_LANES + LANE_DOWNLOAD] = {"download", config->fetches, 2},
	};
	int r = 0;
	for (size_t i = 0; r == 0 && i < POOL_COUNT; i++)
		r = pool_new(daemon->base, plans[i].name, plans[i].share,
			     plans[i].share + plans[i].spare, &daemon->pools[i], err);
	return r;
}

int daemon_new(const struct config *config, const char *helper_dir, struct daemon **ret,
	       struct symd_error *err)
{
	OWNED(daemon) daemon = calloc(1, sizeof(*daemon));
	if (!daemon)
		return fail_memory(err, "starting");

	daemon->commons.config = config;
	daemon->commons.helper_dir = helper_dir;
	daemon->commons.cache_budget = config->cache_size;
	logger_init(&daemon->commons.logger, config->verbose);
	pthread_mutex_init(&daemon->commons.setbacks.mutex, NULL);
	TAILQ_INIT(&daemon->jobs.running);
	/* Generations rise more slowly than the clock, so a later daemon's are higher. */
	daemon->last_generation = wall_clock_us();
	daemon->started_ms = daemon->busy_ms = monotonic_ms();
	users_set_limits(daemon, machine_claim_descriptors());

	int r = start_events(daemon, err);
	if (r == 0)
		r = start_pools(daemon, err);
	if (r < 0)
		return r;
	*ret = MOVE(daemon);
	return 0;
}

int daemon_run(struct daemon *daemon, struct symd_error *err)
{
	int r = listener_open(daemon, &daemon->listener, err);
	if (r == 0)
		r = http_server_open(daemon, &daemon->http, err);
	if (r < 0)
		return r;

	janitor_tick(daemon);
	sd_notify(false, "READY=1");
	return loop_run(&daemon->loop, daemon->base) < 0 ? fail_errno(err, "the event loop failed")
							 : 0;
}

static bool pools_are_idle(const struct daemon *daemon)
{
	for (size_t i = 0; i < POOL_COUNT; i++)
		if (!pool_is_idle(daemon->pools[i]))
			return false;
	return true;
}

/* A thread can be stuck for good on a client's file. Helpers die with the process. */
static void await_pools(struct daemon *daemon)
{
	uint64_t deadline_ms = monotonic_ms() + THREAD_GRACE_MS;
	while (!pools_are_idle(daemon)) {
		if (monotonic_ms() > deadline_ms) {
			log_line(&daemon->commons.logger, LOG_WARNING,
				 "leaving a thread that is stuck");
			_exit(EXIT_FAILURE);
		}
		event_base_loop(daemon->base, EVLOOP_ONCE);
	}
}

void daemon_free(struct daemon *daemon)
{
	if (!daemon)
		return;
	daemon->stopping = true;
	listener_close(MOVE(daemon->listener));
	http_server_drop(daemon->http);
	jobs_cancel(daemon);
	await_pools(daemon);
	modules_close_all(daemon);
	known_files_forget_all(daemon);
	await_pools(daemon);

	http_server_free(daemon->http);
	for (size_t i = 0; i < POOL_COUNT; i++)
		pool_free(daemon->pools[i]);
	users_forget_idle(daemon);
	jobs_clear(&daemon->jobs);
	setbacks_clear(&daemon->commons.setbacks);
	calls_clear(&daemon->calls);
	workspaces_clear(&daemon->workspaces);
	for (size_t i = 0; i < EVENT_COUNT; i++)
		if (daemon->events[i])
			event_free(daemon->events[i]);
	if (daemon->base)
		event_base_free(daemon->base);
	close_owned(&daemon->signal_fd);
	close_owned(&daemon->commons.cancel_fd);
	free(daemon);
}
