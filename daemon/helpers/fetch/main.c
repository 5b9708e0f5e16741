/* symd-fetch: the one process that makes connections. It moves bytes between servers and files as
 * its job says (channel.h), and parses neither ELF nor parts: the job checks all that arrives. */

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/helpers/channel.h"
#include "daemon/helpers/fetch/debuginfod.h"
#include "daemon/helpers/fetch/s3.h"

#define CHANNEL STDIN_FILENO

/* No server is believed about a size: the kernel ends a write at the limit. */
static int restrict_process(uint64_t max_bytes)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGXFSZ);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	/* A core file would hold the credentials. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0) < 0)
		return -1;
	struct rlimit size;
	getrlimit(RLIMIT_FSIZE, &size);
	size.rlim_cur = MIN(size.rlim_cur, max_bytes);
	return setrlimit(RLIMIT_FSIZE, &size);
}

static bool wrote_past_limit(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGXFSZ);
	return sigtimedwait(&signals, NULL, &(struct timespec){0}) == SIGXFSZ;
}

static int run_command(struct s3 *s3, uint64_t max_bytes, const struct packet *command,
		       struct buffer *text, struct symd_error *err)
{
	const char *key = (const char *)command->text.data;
	switch (command->type) {
	case PACKET_DOWNLOAD:
		return debuginfod_download((enum file_role)command->value, command->text, max_bytes,
					   err);
	case PACKET_LIST:
		return s3_list(s3, key, text, err);
	case PACKET_BROWSE:
		return s3_browse(s3, key, key + MIN(strlen(key) + 1, command->text.size),
				 (size_t)command->value, text, err);
	case PACKET_GET:
		return s3_get(s3, key, command->fds[0], err);
	case PACKET_PUT:
		return s3_put(s3, key, command->fds[0], err);
	case PACKET_DELETE:
		return s3_delete(s3, key, err);
	default:
		return fail(err, EPROTO, "symd-fetch is of another release than the daemon");
	}
}

/* A text that is too long for a packet goes in several, and all but the last have the value 1. */
static int send_done(int result, struct bytes text)
{
	struct packet done = {.type = PACKET_DONE, .value = 1, .text = text};
	while (done.text.size > PACKET_MAX_TEXT) {
		int r = channel_send(CHANNEL, &done);
		if (r < 0)
			return r;
		done.text = bytes_of(done.text.data + PACKET_MAX_TEXT,
				     done.text.size - PACKET_MAX_TEXT);
	}
	done.value = result;
	return channel_send(CHANNEL, &done);
}

/* Returns 0 or a negative errno: EPIPE once the job has gone. */
static int serve_command(struct s3 *s3, uint64_t max_bytes)
{
	struct packet_buffer buffer;
	struct packet command;
	int r = channel_receive(CHANNEL, true, &buffer, &command);
	if (r < 0)
		return r;

	SCOPED(buffer) text = {0};
	struct symd_error err;
	r = run_command(s3, max_bytes, &command, &text, &err);
	if (wrote_past_limit() || r == -EFBIG)
		r = fail(&err, EFBIG, "the file is too large; see --fetch-size and --cache-size");
	while (command.fd_count)
		close(command.fds[--command.fd_count]);

	return send_done(r,
			 r < 0 ? bytes_of(err.message, strlen(err.message)) : buffer_bytes(&text));
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: symd-fetch MAX_BYTES\nOnly symd runs this program.\n", stderr);
		return 2;
	}
	uint64_t max_bytes = strtoull(argv[1], NULL, 10);
	if (restrict_process(max_bytes) < 0) {
		perror("symd-fetch: cannot restrict itself");
		return EXIT_FAILURE;
	}

	SCOPED(s3) s3 = {0};
	int r;
	while ((r = serve_command(&s3, max_bytes)) == 0)
		continue;
	return r == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE;
}
