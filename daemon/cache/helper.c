#include "daemon/cache/helper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/io.h"

/* Returns 0 or a positive errno. A process group of its own keeps a terminal's Ctrl-C from the
 * helper: the daemon decides when it ends. */
static int spawn(pid_t *ret_pid, const char *path, const char *const *args, const char *const *env,
		 int channel, int log_fd)
{
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_t attributes;
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETPGROUP);

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	int code = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
	for (int fd = STDOUT_FILENO; code == 0 && fd <= STDERR_FILENO; fd++)
		code = posix_spawn_file_actions_adddup2(&actions, log_fd, fd);
	if (code == 0)
		code = posix_spawn(ret_pid, path, &actions, &attributes, (char *const *)args,
				   (char *const *)env);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

int helper_start(struct helper *helper, struct globals *globals, const char *const *args,
		 const char *const *env, uint64_t timeout_ms, struct symd_error *err)
{
	int pair[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return fail_errno(err, "cannot start %s", args[0]);
	AUTO_CLOSE int ours = pair[0];
	AUTO_CLOSE int theirs = pair[1];
	fcntl(ours, F_SETFL, O_NONBLOCK);

	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s/%s", globals->helper_dir, args[0]);
	pid_t pid;
	int code = path.failed
			   ? ENOMEM
			   : spawn(&pid, buffer_text(&path), args, env, theirs, globals->logger.fd);
	if (code)
		return fail(err, code == EMFILE || code == ENFILE ? code : ECHILD,
			    "cannot start %s: %s", buffer_text(&path), strerrordesc_np(code));

	*helper = (struct helper){
		.globals = globals,
		.name = args[0],
		.pid = pid,
		.channel = MOVE_FD(ours),
		.timeout_ms = timeout_ms,
		.deadline_ms = monotonic_ms() + timeout_ms,
	};
	return 0;
}

/* Returns its wait status. A process that is dying already keeps the cause that it had. */
static int end_process(struct helper *helper)
{
	int status = 0;
	kill(helper->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(helper->pid, &status, 0));
	close(helper->channel);
	helper->pid = 0;
	return status;
}

void helper_clear(struct helper *helper)
{
	if (helper->pid)
		end_process(helper);
}

static int explain_failure(struct helper *helper, int r, struct symd_error *err)
{
	int status = end_process(helper);
	if (r != -EPIPE && r != -ECONNRESET)
		return fail(err, EPROTO, "cannot talk to %s: %s", helper->name,
			    strerrordesc_np(-r));
	if (WIFEXITED(status))
		return fail(err, EPROTO, "%s exited with status %d", helper->name,
			    WEXITSTATUS(status));

	int signal = WTERMSIG(status);
	if (signal == SIGKILL || signal == SIGTERM)
		return fail(err, EINTR, "%s was killed, perhaps for lack of memory", helper->name);
	const char *words = sigdescr_np(signal);
	return fail(err, EPROTO, "%s crashed: %s", helper->name, words ? words : "Unknown signal");
}

/* An honest helper reads each packet before it asks for another, so this never has to wait. */
int helper_send(struct helper *helper, const struct packet *packet, struct symd_error *err)
{
	int r = channel_send(helper->channel, packet);
	return r < 0 ? explain_failure(helper, r, err) : 0;
}

int helper_receive(struct helper *helper, struct packet_buffer *buffer, struct packet *ret,
		   struct symd_error *err)
{
	for (uint64_t now_ms; (now_ms = monotonic_ms()) < helper->deadline_ms;) {
		int wait_ms = (int)MIN(helper->deadline_ms - now_ms, INT_MAX);
		int r = wait_unless_stopping(helper->globals, helper->channel, wait_ms, err);
		if (r < 0)
			return r;
		if (r > 0) {
			r = channel_receive(helper->channel, false, buffer, ret);
			return r < 0 ? explain_failure(helper, r, err) : 0;
		}
	}
	return fail(err, ETIMEDOUT, "%s timed out after %g s; see --job-timeout", helper->name,
		    (double)helper->timeout_ms / 1000);
}
