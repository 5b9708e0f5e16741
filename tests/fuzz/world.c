#include "world.h"

#include "base/io.h"

/* libFuzzer has no place for state but this. */
static struct {
	char folder[32];
	struct config config;
	struct daemon *daemon;
} world = {.folder = "/tmp/symd-fuzz-XXXXXX"};

static void end_world(void)
{
	daemon_free(world.daemon);
	config_clear(&world.config);
	remove_tree(world.folder);
}

struct daemon *world_daemon(const char *option)
{
	if (world.daemon)
		return world.daemon;

	const char *args[] = {"symd",        "--config=/dev/null", "--debuginfod=",    option,
			      "--cache-dir", world.folder,         "--state-dir",      world.folder,
			      "--debug-dir", world.folder,         "--max-modules=16", NULL};
	if (!mkdtemp(world.folder) ||
	    config_load(&world.config, COUNT_OF(args) - 1, (char **)args, NULL) < 0 ||
	    daemon_new(&world.config, FUZZ_HELPER_DIR, &world.daemon, NULL) < 0)
		abort();
	atexit(end_world);
	return world.daemon;
}
