#include <fcntl.h>
#include <libgen.h>
#include <malloc.h>

#include "base/buffer.h"
#include "daemon/daemon.h"
#include "daemon/inheritance.h"
#include "proto/allowance.h"
#include "proto/paths.h"

#define EXIT_USAGE 2

/* Threads seldom allocate at once, and each further arena would keep memory of its own. */
#define MALLOC_ARENA_COUNT 2

/* For a daemon whose starter's limits would fail the next client too. */
#define CRIPPLED_IDLE_EXIT_MS 500

static int serve(struct config *config, struct symd_error *err)
{
	AUTO_FREE char *cache_dir = NULL;
	int r = paths_cache_dir(config->cache_dir, &cache_dir, err);
	if (r < 0)
		return r;
	config->cache_dir = cache_dir;

	/* PREFIX/bin/symd has its helpers under PREFIX, wherever that has been moved. */
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
	if (!program)
		return fail_errno(err, "cannot find its own executable");
	SCOPED(buffer) helper_dir = {0};
	buffer_printf(&helper_dir, "%s/" SYMD_HELPER_DIR, dirname(dirname(program)));
	if (helper_dir.failed)
		return fail_memory(err, "starting");

	OWNED(daemon) daemon = NULL;
	r = daemon_new(config, buffer_text(&helper_dir), &daemon, err);
	if (r == 0)
		r = daemon_run(daemon, err);

	/* Of the daemons that racing clients start, all but one are meant to leave. */
	return r == -EADDRINUSE && config->idle_exit_ms ? 0 : r;
}

/* Otherwise a client's socket could take the place of the log. */
static void fill_standard_streams(void)
{
	int fd;
	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_owned(&fd);
}

static int report(const struct symd_error *err, int status)
{
	SCOPED(logger) logger = {0};
	if (logger_open(&logger, false, NULL) == 0)
		log_line(&logger, LOG_ERR, "%s", err->message);
	else
		fprintf(stderr, "symd: %s\n", err->message);
	return status;
}

int main(int argc, char **argv)
{
	fill_standard_streams();
	mallopt(M_ARENA_MAX, MALLOC_ARENA_COUNT);
	bool on_demand = getenv(ON_DEMAND_VARIABLE);
	if (on_demand)
		inheritance_shed();

	SCOPED(config) config = {0};
	struct symd_error err;
	if (config_load(&config, argc, argv, &err) < 0)
		return report(&err, EXIT_USAGE);
	if (on_demand && inheritance_is_crippling())
		config.idle_exit_ms = CRIPPLED_IDLE_EXIT_MS;

	if (config.help)
		config_print_help(stdout);
	else if (config.version)
		puts("symd " SYMD_VERSION);
	else if (serve(&config, &err) < 0)
		return report(&err, EXIT_FAILURE);

	if (fflush(stdout) == 0)
		return EXIT_SUCCESS;
	error_set_errno(&err, "cannot write to standard output");
	return report(&err, EXIT_FAILURE);
}
