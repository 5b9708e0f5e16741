#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "cli/commands.h"
#include "render/json.h"
#include "render/print.h"

#define POLL_US 2000

/* A daemon for one command, with a cache that is deleted afterwards. Unlike one that is started on
 * demand, it has all of the command's environment, and so its credentials. Zero is not started. */
struct private_daemon {
	pid_t pid;
	struct buffer folder;
	struct buffer socket;
};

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

/* Starts symd with one more option and its value, and connects `cli` to it. */
static int private_daemon_start(struct private_daemon *daemon, struct cli *cli, const char *option,
				const char *value, struct symd_error *err)
{
	AUTO_CLOSE int log_fd = memfd_create("symd-log", MFD_CLOEXEC);
	int r = log_fd < 0 ? fail_errno(err, "cannot start a daemon") : make_folder(daemon, err);
	if (r < 0 || (r = spawn(daemon, option, value, log_fd, err)) < 0)
		return r;

	cli->options.socket_path = buffer_text(&daemon->socket);
	cli->options.flags |= SYMD_NO_START;
	while ((r = cli_connect(cli, err)) == -ECONNREFUSED) {
		if (waitpid(daemon->pid, NULL, WNOHANG) != 0) {
			daemon->pid = 0;
			return explain_exit(log_fd, err);
		}
		usleep(POLL_US);
	}
	return r;
}

static void private_daemon_clear(struct private_daemon *daemon)
{
	if (daemon->pid > 0 && kill(daemon->pid, SIGTERM) == 0)
		TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
	remove_tree(buffer_text(&daemon->folder));
	buffer_clear(&daemon->folder);
	buffer_clear(&daemon->socket);
}

struct publishing {
	struct cli *cli;
	bool json;
	uint32_t flags;
	struct symd_module **modules; /* one for each file; NULL once it is done with */
	size_t failure_count;
};

static void print_publication(struct publishing *p, size_t file,
			      const struct symd_publication *publication)
{
	struct buffer *out = &p->cli->console.out;
	if (p->json) {
		json_open(out, NULL, '{');
		json_hex(out, "build_id", build_id_of(p->modules[file]));
		json_string(out, "file", p->cli->args[file]);
		json_string(out, "location", publication->location);
		json_number(out, "size", publication->size);
		json_close(out, "}\n");
		return;
	}
	SCOPED(buffer) size = {0};
	print_size(&size, publication->size);
	text_append_hex(out, build_id_of(p->modules[file]));
	print_line(out, "  %s  %s in %s", p->cli->args[file], buffer_text(&size),
		   publication->location);
}

static void note_failure(struct publishing *p, const struct symd_error *err)
{
	console_warn(&p->cli->console, "%s%s", err->message,
		     err->code == ENODATA ? "; name that file too, or give --incomplete" : "");
	p->failure_count++;
}

/* The daemon lets go of idle files, so all those of the module are offered again first. */
static int publish_module(struct publishing *p, size_t first, struct symd_error *err)
{
	struct cli *cli = p->cli;
	int r = 0;
	for (size_t i = first + 1; i < cli->arg_count; i++) {
		if (!p->modules[i] ||
		    !bytes_equal(build_id_of(p->modules[i]), build_id_of(p->modules[first])))
			continue;
		const struct symd_module_info *info;
		if (r == 0)
			r = symd_module_describe(p->modules[i], 0, cli->result, &info, err);
		symd_module_close(MOVE(p->modules[i]));
	}

	const struct symd_publication *publication;
	if (r == 0)
		r = symd_module_publish(p->modules[first], p->flags, cli->result, &publication,
					err);
	if (r == 0)
		print_publication(p, first, publication);
	symd_module_close(MOVE(p->modules[first]));
	return r;
}

static int publish_files(struct publishing *p, struct symd_error *err)
{
	struct cli *cli = p->cli;
	AUTO_FREE struct symd_module **modules = calloc(cli->arg_count, sizeof(void *));
	p->modules = modules;
	if (!modules)
		return fail_memory(err, "publishing");
	for (size_t i = 0; i < cli->arg_count; i++)
		if (cli_open_module(cli, cli->args[i], 0, &modules[i], err) < 0)
			note_failure(p, err);

	int r = 0;
	for (size_t i = 0; r == 0 && i < cli->arg_count; i++) {
		if (modules[i] && publish_module(p, i, err) < 0)
			note_failure(p, err);
		r = console_flush(&cli->console, err);
	}
	if (r == 0 && p->failure_count)
		return fail(err, EIO, "%zu not published: keep the debug files", p->failure_count);
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	struct publishing publishing = {.cli = cli};
	const char *bucket = NULL, *state_dir = NULL;
	const struct cli_option options[] = {
		{"bucket", "URL", "store in this bucket, with the AWS_* variables' credentials",
		 .text = &bucket},
		{"state-dir", "DIR", "store in this state directory", .text = &state_dir},
		{"local", NULL, "store in the daemon's state directory even if it has a bucket",
		 .bits = &publishing.flags, .bit = SYMD_PUBLISH_LOCAL},
		{"incomplete", NULL, "store a module even if one of its files is missing",
		 .bits = &publishing.flags, .bit = SYMD_PUBLISH_INCOMPLETE},
		{"json", NULL, "print one line of JSON for each module", .flag = &publishing.json},
		{0},
	};
	cli_parse(cli, options);
	if (!!bucket + !!state_dir + !!(publishing.flags & SYMD_PUBLISH_LOCAL) > 1)
		cli_usage_error(cli, "--bucket, --state-dir and --local exclude each other");
	const char *option = bucket ? "--bucket" : "--state-dir";
	const char *place = bucket ? bucket : state_dir;
	if (place && !*place)
		cli_usage_error(cli, "%s is empty", option);
	cli->options.flags |= SYMD_NO_MAP;
	cli->options.server_url = "";

	SCOPED(private_daemon) daemon = {0};
	int r = place ? private_daemon_start(&daemon, cli, option, place, err)
		      : cli_connect(cli, err);
	return r < 0 ? r : publish_files(&publishing, err);
}

const struct command publish_command = {
	.name = "publish",
	.operands = "FILE...",
	.summary = "store whole indexes for good, so that debug files can go",
	.details = "Indexes each binary and stores all its parts for every user: in the daemon's "
		   "bucket, or\n"
		   "else in its state directory. Name a separate debug file too, in any order. "
		   "With --bucket\n"
		   "or --state-dir it needs no daemon. It is safe to repeat, and to run twice at "
		   "once. If it\n"
		   "exits with 0, the files are no longer needed.\n",
	.examples =
		"  symctl publish ./app ./app.debug\n"
		"  symctl publish --bucket https://s3.eu-west-1.amazonaws.com/symbols out/bin/*\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS,
	.run = run,
};
