#include "publish/private_daemon.h"

#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/io.h"

#define POLL_US 2000

static int make_folder(struct private_daemon *daemon, struct symd_error *err)
{
	const char *parent = getenv("TMPDIR");
	SCOPED(buffer) name = {0};
	buffer_printf(&name, "%s/symd-XXXXXX", parent && *parent ? parent : "/tmp");
	if (!*buffer_text(&name) || !mkdtemp((char *)name.data))
		return fail_errno(err, "cannot create %s", buffer_text(&name));
	buffer_append_text(&daemon->folder, buffer_text(&name));
	buffer_printf(&daemon->socket, "%s/socket", buffer_text(&name));
	return 0;
}

/* It ends with the command, however that ends. */
static int spawn(struct private_daemon *daemon, const char *option, const char *value, int log_fd,
		 struct symd_error *err)
{
	AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
	if (!own)
		return fail_errno(err, "cannot find its own executable");
	SCOPED(buffer) program = {0};
	buffer_printf(&program, "%s/symd", dirname(own));
	const char *path = buffer_text(&program);

	if ((daemon->pid = fork()) == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(log_fd, STDERR_FILENO);
		unsetenv("NOTIFY_SOCKET");
		execl(path, path, "--config", "/dev/null", "--socket", buffer_text(&daemon->socket),
		      "--cache-dir", buffer_text(&daemon->folder), "--state-dir", "/nonexistent",
		      option, value, NULL);
		perror(path);
		_exit(EXIT_FAILURE);
	}
	return daemon->pid < 0 ? fail_errno(err, "cannot start a daemon") : 0;
}

static int explain_exit(int log_fd, struct symd_error *err)
{
	char text[sizeof(err->message)] = "";
	if (pread(log_fd, text, sizeof(text) - 1, 0) <= 0)
		return fail(err, ECHILD, "the daemon ended without a word");
	return fail(err, ECHILD, "%.*s", (int)strcspn(text, "\n"), text);
}

static int try_connecting(struct private_daemon *daemon, struct symd_error *err)
{
	struct symd_options options = {
		.size = sizeof(options),
		.flags = SYMD_NO_START,
		.socket_path = buffer_text(&daemon->socket),
		.server_url = "",
	};
	struct symd *symd = NULL;
	int r = symd_open(&options, &symd, err);
	symd_close(symd);
	return r;
}

int private_daemon_start(struct private_daemon *daemon, const char *option, const char *value,
			 struct symd_error *err)
{
	AUTO_CLOSE int log_fd = memfd_create("symd-log", MFD_CLOEXEC);
	int r = log_fd < 0 ? fail_errno(err, "cannot start a daemon") : make_folder(daemon, err);
	if (r < 0 || (r = spawn(daemon, option, value, log_fd, err)) < 0)
		return r;

	while ((r = try_connecting(daemon, err)) == -ECONNREFUSED) {
		if (waitpid(daemon->pid, NULL, WNOHANG) != 0) {
			daemon->pid = 0;
			return explain_exit(log_fd, err);
		}
		usleep(POLL_US);
	}
	return r;
}

void private_daemon_clear(struct private_daemon *daemon)
{
	if (daemon->pid > 0 && kill(daemon->pid, SIGTERM) == 0)
		TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
	remove_tree(buffer_text(&daemon->folder));
	buffer_clear(&daemon->folder);
	buffer_clear(&daemon->socket);
}
