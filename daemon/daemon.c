#include "daemon/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include "daemon/common/machine.h"
#include "daemon/uploads/changes.h"

#define TICK_MS 1000
/* How long a stopping daemon waits for jobs, then for clients to read, then for its threads. */
#define JOB_GRACE_MS 10000
#define READER_GRACE_MS 2000
#define THREAD_GRACE_MS 5000

static uint64_t tick_interval_ms(const struct daemon *daemon)
{
	uint64_t interval_ms = TICK_MS, watchdog_us;
	if (daemon->globals.config->idle_exit_ms)
		interval_ms = MIN(interval_ms, daemon->globals.config->idle_exit_ms / 2);
	if (sd_watchdog_enabled(false, &watchdog_us) > 0)
		interval_ms = MIN(interval_ms, watchdog_us / 2000);
	return MAX(interval_ms, 1);
}

static bool has_clients(const struct daemon *daemon)
{
	return daemon->users.used[RESOURCE_CONNECTIONS] > 0;
}

static void leave_if_done(struct daemon *daemon)
{
	daemon->loop.over = daemon->loop.stopping && !has_clients(daemon) &&
			    (daemon->grace_is_over || !jobs_any_is_owed(&daemon->modules.jobs));
}

static void on_progress(void *context)
{
	struct daemon *daemon = context;
	dispatcher_wake(&daemon->dispatcher);
	leave_if_done(daemon);
}

static void on_wake(int fd, UNUSED short what, void *daemon)
{
	eventfd_read(fd, &(eventfd_t){0});
	on_progress(daemon);
}

static void on_disconnect(void *context)
{
	struct daemon *daemon = context;
	daemon->busy_ms = monotonic_ms();
	leave_if_done(daemon);
}

/* Stops listening, and leaves once the requests in flight are answered and the parts that are owed
 * are stored. */
static void daemon_stop(struct daemon *daemon, const char *why)
{
	if (daemon->loop.stopping)
		return;
	daemon->loop.stopping = true;
	log_line(&daemon->globals.logger, LOG_INFO, "stopping, since %s", why);
	sd_notify(false, "STOPPING=1");

	listener_close(MOVE(daemon->listener));
	connections_drain(&daemon->connections);
	http_server_drain(daemon->http);
	timer_start(daemon->grace, JOB_GRACE_MS);
	on_disconnect(daemon);
}

static void on_stop_request(void *daemon)
{
	daemon_stop(daemon, "a client asked");
}

static void on_cache_full(void *sweeper)
{
	sweeper_sweep(sweeper);
}

static void release_idle_resources(struct daemon *daemon)
{
	sweeper_tick(&daemon->sweeper);
	/* One huge request must not leave its buffers behind for as long as others keep coming. */
	dispatcher_free_spare(&daemon->dispatcher);

	uint64_t requests = daemon->globals.counters[COUNTER_REQUESTS];
	bool quiet = requests == daemon->requests_at_tick;
	if (quiet && !daemon->memory_is_trimmed)
		malloc_trim(0);
	daemon->requests_at_tick = requests;
	daemon->memory_is_trimmed = quiet;
}

static void on_tick(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	sd_notify(false, "WATCHDOG=1");
	if (listener_is_cut_off(daemon->listener))
		daemon_stop(daemon, "its socket was removed");
	if (!daemon->loop.stopping)
		release_idle_resources(daemon);

	uint64_t idle_exit_ms = daemon->globals.config->idle_exit_ms;
	if (has_clients(daemon) || daemon->users.used[RESOURCE_JOBS])
		daemon->busy_ms = monotonic_ms();
	else if (idle_exit_ms && monotonic_ms() - daemon->busy_ms >= idle_exit_ms)
		daemon_stop(daemon, "it is idle");
}

static void on_grace_end(UNUSED int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	if (daemon->grace_is_over) {
		connections_drop(&daemon->connections);
		http_server_drop(daemon->http);
		/* An HTTP connection lasts as long as its task, which may be waiting for the
		 * bucket. */
		eventfd_write(daemon->globals.cancel_fd, 1);
		return;
	}
	daemon->grace_is_over = true;
	timer_start(daemon->grace, READER_GRACE_MS);
	dispatcher_expire(&daemon->dispatcher);
	leave_if_done(daemon);
}

/* A second signal cuts the wait short. */
static void on_signal(int fd, UNUSED short what, void *context)
{
	struct daemon *daemon = context;
	struct signalfd_siginfo info;
	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return;
	if (info.ssi_signo == SIGHUP)
		http_server_reload(daemon->http);
	else if (daemon->loop.stopping)
		on_grace_end(-1, 0, daemon);
	else
		daemon_stop(daemon, "it got a signal");
}

/* A starter may have left SIGCHLD ignored, which would leave helpers nothing to wait for. */
static int take_signals(const struct config *config)
{
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	if (config->http)
		sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int start_events(struct daemon *daemon, struct symd_error *err)
{
	daemon->signal_fd = take_signals(daemon->globals.config);
	daemon->globals.cancel_fd = eventfd(0, EFD_CLOEXEC);
	daemon->globals.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (daemon->signal_fd < 0 || daemon->globals.cancel_fd < 0 || daemon->globals.wake_fd < 0)
		return fail_errno(err, "cannot start the event loop");
	int r = logger_open(&daemon->globals.logger, daemon->globals.config->verbose, err);
	if (r == 0)
		r = loop_init(&daemon->loop, daemon->globals.config, err);
	if (r < 0)
		return r;

	daemon->tick = event_new(daemon->loop.base, -1, EV_PERSIST, on_tick, daemon);
	daemon->grace = evtimer_new(daemon->loop.base, on_grace_end, daemon);
	daemon->signal = event_new(daemon->loop.base, daemon->signal_fd, EV_READ | EV_PERSIST,
				   on_signal, daemon);
	daemon->wake = event_new(daemon->loop.base, daemon->globals.wake_fd, EV_READ | EV_PERSIST,
				 on_wake, daemon);
	if (!daemon->tick || !daemon->grace || !daemon->signal || !daemon->wake ||
	    event_add(daemon->wake, NULL) < 0 || event_add(daemon->signal, NULL) < 0 ||
	    timer_start(daemon->tick, tick_interval_ms(daemon)) < 0)
		return fail_memory(err, "starting");
	return dispatcher_init(&daemon->dispatcher, err);
}

/* Each layer gets the ones below it, and callbacks for what it reports upward. */
static void join_layers(struct daemon *daemon)
{
	daemon->users = (struct users){
		.loop = &daemon->loop,
		.on_progress = {.run = on_progress, .context = daemon},
		.on_disconnect = {.run = on_disconnect, .context = daemon},
	};
	daemon->modules = (struct modules){
		.globals = &daemon->globals,
		.users = &daemon->users,
		.jobs.globals = &daemon->globals,
		.jobs.on_cache_full = {.run = on_cache_full, .context = &daemon->sweeper},
		.jobs.running = TAILQ_HEAD_INITIALIZER(daemon->modules.jobs.running),
		/* Generations rise more slowly than the clock, so a later daemon's are higher. */
		.last_generation = wall_clock_us(),
	};
	daemon->sweeper.modules = &daemon->modules;
	daemon->dispatcher = (struct dispatcher){
		.globals = &daemon->globals,
		.loop = &daemon->loop,
		.modules = &daemon->modules,
		.sweeper = &daemon->sweeper,
		.on_stop = {.run = on_stop_request, .context = daemon},
	};
	daemon->connections.dispatcher = &daemon->dispatcher;
}

int daemon_new(const struct config *config, const char *helper_dir, struct daemon **ret,
	       struct symd_error *err)
{
	OWNED(daemon) daemon = calloc(1, sizeof(*daemon));
	if (!daemon)
		return fail_memory(err, "starting");

	daemon->globals.config = config;
	daemon->globals.helper_dir = helper_dir;
	daemon->globals.cache_budget = config->cache_size;
	pthread_mutex_init(&daemon->globals.backoffs.mutex, NULL);
	join_layers(daemon);
	daemon->busy_ms = monotonic_ms();
	users_set_limits(&daemon->users, config, machine_claim_descriptors());

	int r = start_events(daemon, err);
	if (r < 0)
		return r;
	*ret = MOVE(daemon);
	return 0;
}

int daemon_run(struct daemon *daemon, struct symd_error *err)
{
	int r = listener_open(&daemon->connections, &daemon->listener, err);
	if (r == 0)
		r = http_server_open(&daemon->dispatcher, &daemon->http, err);
	if (r < 0)
		return r;

	release_idle_resources(daemon);
	sd_notify(false, "READY=1");
	return loop_run(&daemon->loop, err);
}

/* A thread can be stuck for good on a client's file. Helpers die with the process. */
static void await_pools(struct daemon *daemon)
{
	uint64_t deadline_ms = monotonic_ms() + THREAD_GRACE_MS;
	while (!loop_pools_are_idle(&daemon->loop)) {
		if (monotonic_ms() > deadline_ms) {
			log_line(&daemon->globals.logger, LOG_WARNING,
				 "leaving a thread that is stuck");
			logger_clear(&daemon->globals.logger);
			_exit(EXIT_FAILURE);
		}
		event_base_loop(daemon->loop.base, EVLOOP_ONCE);
	}
}

void daemon_free(struct daemon *daemon)
{
	if (!daemon)
		return;
	daemon->loop.stopping = true;
	listener_close(MOVE(daemon->listener));
	http_server_drop(daemon->http);
	eventfd_write(daemon->globals.cancel_fd, 1);
	await_pools(daemon);
	modules_close_all(&daemon->users);
	known_files_forget_all(&daemon->users);
	await_pools(daemon);

	http_server_free(daemon->http);
	changes_stop(&daemon->globals);
	users_forget_idle(&daemon->users);
	jobs_clear(&daemon->modules.jobs);
	backoffs_clear(&daemon->globals.backoffs);
	dispatcher_clear(&daemon->dispatcher);
	event_clear(&daemon->tick);
	event_clear(&daemon->grace);
	event_clear(&daemon->signal);
	event_clear(&daemon->wake);
	loop_clear(&daemon->loop);
	close_owned(&daemon->signal_fd);
	close_owned(&daemon->globals.cancel_fd);
	close_owned(&daemon->globals.wake_fd);
	logger_clear(&daemon->globals.logger);
	free(daemon);
}
