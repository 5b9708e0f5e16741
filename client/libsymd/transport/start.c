#include "libsymd/transport/start.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "proto/allowance.h"
#include "proto/paths.h"

#define IDLE_EXIT_SECONDS "600"
#define START_TIMEOUT_MS 30000
#define MAX_FAILURES 3

/* The daemon outlives this program and serves others, so it inherits only these. */
/* clang-format off */
static const char *const inherited_variables[] = {
	"HOME=", "TMPDIR=", "XDG_CONFIG_HOME=", "XDG_STATE_HOME=", "SYMD_STATE_DIR=",
	"DEBUGINFOD_URLS=", "DEBUGINFOD_TIMEOUT=", "DEBUGINFOD_MAXTIME=", "DEBUGINFOD_MAXSIZE=",
	"DEBUGINFOD_HEADERS_FILE=", "DEBUGINFOD_IMA_CERT_PATH=",
	"http_proxy=", "https_proxy=", "HTTPS_PROXY=", "all_proxy=",
	"ALL_PROXY=", "no_proxy=", "NO_PROXY=",
#ifdef SYMD_SANITIZED
	"ASAN_OPTIONS=", "UBSAN_OPTIONS=", "TSAN_OPTIONS=",
#endif
};
/* clang-format on */

/* From the folder of a program in bin/, of one in libexec/symd/, and of the library. */
static const char *const daemon_places[] = {"symd", "../bin/symd", "../../bin/symd"};

int starter_init(struct starter *starter, const struct symd_options *options,
		 struct symd_error *err)
{
	/* The daemon starts in "/", where a relative path would mean something else. */
	const char *daemon = options->daemon_path;
	if (daemon && !(starter->daemon_path = realpath(daemon, NULL)))
		return fail_errno(err, "cannot find the daemon %s", daemon);
	paths_cache_dir(options->cache_dir, &starter->cache_dir, &starter->obstacle);
	paths_socket(options->socket_path, starter->cache_dir ? starter->cache_dir : "",
		     &starter->socket_path, &starter->obstacle);
	return starter->obstacle.code == ENOMEM ? starter_check(starter, err) : 0;
}

int starter_check(const struct starter *starter, struct symd_error *err)
{
	const struct symd_error *obstacle = &starter->obstacle;
	return obstacle->code ? fail(err, obstacle->code, "%s", obstacle->message) : 0;
}

void starter_clear(struct starter *starter)
{
	starter_reap(starter);
	free(starter->socket_path);
	free(starter->cache_dir);
	free(starter->daemon_path);
}

int starter_reap(struct starter *starter)
{
	/* It fails if the program has collected the child itself, or is a fork of its parent. */
	int status = 0;
	if (starter->child && waitpid(starter->child, &status, WNOHANG) != 0)
		starter->child = 0;
	return status;
}

/* A program in /tmp must not run what another user has put beside it. */
static bool is_trusted_program(const char *path, uid_t neighbour)
{
	struct stat st;
	return lstat(path, &st) == 0 && !S_ISDIR(st.st_mode) && access(path, X_OK) == 0 &&
	       (st.st_uid == neighbour || st.st_uid == geteuid() || st.st_uid == 0);
}

/* These two leave a candidate in `path`, and say whether it will do. */
static bool is_nearby(char path[PATH_MAX])
{
	/* The shared library's real path, or the program's if this code is part of it. */
	Dl_info info;
	struct link_map *object;
	bool shared = dladdr1(daemon_places, &info, (void **)&object, RTLD_DL_LINKMAP) &&
		      object->l_name[0];
	AUTO_FREE char *own = realpath(shared ? object->l_name : "/proc/self/exe", NULL);
	struct stat st;
	if (!own || stat(own, &st) < 0)
		return false;
	*strrchr(own, '/') = '\0';
	for (size_t i = 0; i < COUNT_OF(daemon_places); i++)
		if (snprintf(path, PATH_MAX, "%s/%s", own, daemon_places[i]) < PATH_MAX &&
		    is_trusted_program(path, st.st_uid))
			return true;
	return false;
}

/* A program that links libsymd.a can lie anywhere, and the prefix may have been chosen only when
 * symd was installed or packaged. */
static bool is_in_folders(const char *folders, char path[PATH_MAX])
{
	for (const char *end; folders; folders = *end ? end + 1 : NULL) {
		end = strchrnul(folders, ':');
		if (*folders == '/' &&
		    snprintf(path, PATH_MAX, "%.*s/symd", (int)(end - folders), folders) <
			    PATH_MAX &&
		    is_trusted_program(path, 0))
			return true;
	}
	return false;
}

static int find_daemon(char **ret, struct symd_error *err)
{
	char path[PATH_MAX];
	if (!is_nearby(path) && !is_in_folders(getenv("PATH"), path) &&
	    !is_in_folders(SYMD_INSTALLED_BINDIR ":/usr/bin", path))
		return fail(
			err, ENOENT,
			"cannot start the daemon: symd is neither beside this program nor on PATH");
	*ret = realpath(path, NULL);
	return *ret ? 0 : fail_errno(err, "cannot start %s", path);
}

static void pick_environment(char *picked[COUNT_OF(inherited_variables) + 2])
{
	*picked++ = (char *)ON_DEMAND_VARIABLE "=1";
	for (size_t i = 0; i < COUNT_OF(inherited_variables); i++)
		for (char **entry = environ; entry && *entry; entry++)
			if (starts_with(*entry, inherited_variables[i])) {
				*picked++ = *entry;
				break;
			}
	*picked = NULL;
}

/* These two return a positive errno, as posix_spawn() does. */
static int detach(posix_spawnattr_t *attributes, posix_spawn_file_actions_t *actions)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_setsigmask(attributes, &none);
	posix_spawnattr_setsigdefault(attributes, &all);
	posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						     POSIX_SPAWN_SETSIGDEF);

	int code = posix_spawn_file_actions_addchdir_np(actions, "/");
	for (int fd = STDIN_FILENO; code == 0 && fd <= STDERR_FILENO; fd++)
		code = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
	return code ? code : posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
}

static int spawn(struct starter *starter)
{
	const char *argv[] = {
		starter->daemon_path, "--socket",    starter->socket_path, "--cache-dir",
		starter->cache_dir,   "--idle-exit", IDLE_EXIT_SECONDS,    NULL};
	char *environment[COUNT_OF(inherited_variables) + 2];
	pick_environment(environment);

	posix_spawnattr_t attributes;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_init(&attributes);
	posix_spawn_file_actions_init(&actions);
	int code = detach(&attributes, &actions);
	if (code == 0)
		code = posix_spawn(&starter->child, argv[0], &actions, &attributes,
				   (char *const *)argv, environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

static int prepare_start(struct starter *starter, struct symd_error *err)
{
	int r = starter_check(starter, err);
	if (r < 0)
		return r;
	if (getauxval(AT_SECURE))
		return fail(err, EPERM,
			    "no daemon is listening at %s, and a set-id program does not start one",
			    starter->socket_path);
	return starter->daemon_path ? 0 : find_daemon(&starter->daemon_path, err);
}

bool starter_can_do_better(struct starter *starter, const uint64_t *allowances, size_t count)
{
	uint64_t ours[ALLOWANCE_COUNT];
	allowances_measure(ours);
	for (size_t i = 0; i < MIN(count, ALLOWANCE_COUNT); i++)
		if (ours[i] > allowances[i])
			return prepare_start(starter, NULL) == 0;
	return false;
}

static int start(struct starter *starter, struct symd_error *err)
{
	int r = prepare_start(starter, err);
	if (r < 0)
		return r;
	int code = spawn(starter);
	if (code)
		return fail(err, code, "cannot start %s: %s", starter->daemon_path,
			    strerrordesc_np(code));
	return 0;
}

int starter_advance(struct starter *starter, struct start_attempt *attempt, struct symd_error *err)
{
	uint64_t now_ms = monotonic_ms();
	if (attempt->pauses == 0)
		attempt->deadline_ms = now_ms + START_TIMEOUT_MS;

	/* A daemon that finds another holding the lock leaves with 0. The other is about to listen,
	 * or is itself leaving, and then one of our next will take its place. */
	attempt->failures += starter_reap(starter) != 0;
	if (attempt->failures == MAX_FAILURES || now_ms > attempt->deadline_ms)
		return fail(
			err, EHOSTDOWN,
			"the daemon does not start; to see why, run: %s --socket %s --cache-dir %s",
			starter->daemon_path, starter->socket_path, starter->cache_dir);

	int r = starter->child ? 0 : start(starter, err);
	if (r == 0)
		usleep(MIN(500 + 100 * attempt->pauses * attempt->pauses, 100000));
	attempt->pauses++;
	return r;
}
