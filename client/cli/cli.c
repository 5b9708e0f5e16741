#include "cli/cli.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"

VPRINTF(2) static void append_message(struct buffer *out, const char *format, va_list args)
{
	SCOPED(buffer) text = {0};
	buffer_vprintf(&text, format, args);
	text_append_escaped(out, buffer_text(&text));
}

void cli_warn(struct cli *cli, const char *format, ...)
{
	SCOPED(buffer) line = {0};
	buffer_printf(&line, "%s: ", cli->name);
	va_list args;
	va_start(args, format);
	append_message(&line, format, args);
	va_end(args);
	cli_progress_end(cli);
	fprintf(stderr, "%s\n", buffer_text(&line));
}

void cli_progress(struct cli *cli, const char *format, ...)
{
	struct winsize window;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0)
		return;

	SCOPED(buffer) line = {0};
	va_list args;
	va_start(args, format);
	append_message(&line, format, args);
	va_end(args);
	/* A line that wraps could not be erased. */
	fprintf(stderr, ERASE_LINE "%.*s", (window.ws_col ? window.ws_col : 80) - 1,
		buffer_text(&line));
	cli->progress_shown = true;
}

void cli_progress_end(struct cli *cli)
{
	if (cli->progress_shown)
		fputs(ERASE_LINE, stderr);
	cli->progress_shown = false;
}

static void show_indexing(void *cli, const char *module_name, unsigned percent_done)
{
	if (percent_done < 100)
		cli_progress(cli, "%3u%% indexing %s", percent_done, module_name);
	else
		cli_progress_end(cli);
}

int cli_connect(struct cli *cli, struct symd_error *err)
{
	if (cli->symd)
		return 0;
	if (!cli->result)
		cli->result = symd_result_new();
	if (!cli->result || !array_reserve(&cli->debug_dirs, 1))
		return fail_memory(err, "connecting");

	cli->debug_dirs.items[cli->debug_dirs.count] = NULL;
	cli->options.debug_dirs = cli->debug_dirs.items;
	cli->options.progress = show_indexing;
	cli->options.progress_context = cli;
	return symd_open(&cli->options, &cli->symd, err);
}

int cli_open_module(struct cli *cli, const char *name, uint32_t parts, struct symd_module **ret,
		    struct symd_error *err)
{
	int r = cli_connect(cli, err);
	if (r < 0)
		return r;

	/* Shorter ids exist, but "cafe" is likelier a mistyped file. "0x" makes any length an id.
	 */
	SCOPED(buffer) id = {0};
	bool prefixed = starts_with(name, "0x") || starts_with(name, "0X");
	if (text_parse_hex(name + (prefixed ? 2 : 0), &id) && (prefixed || id.size >= 4) &&
	    access(name, F_OK) < 0)
		return symd_module_open_build_id(cli->symd, id.data, id.size, ret, err);
	return symd_module_open(cli->symd, name, parts, ret, err);
}

int cli_open_input(const char *path, struct symd_error *err)
{
	int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
					: open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? fail_errno(err, "cannot open %s", path) : fd;
}

/* A file without a name, beside `path`. Fails if that is better written in place: a device, a pipe,
 * or a file whose folder or file system allows no such draft. */
static int open_draft(struct cli *cli, const char *path)
{
	struct stat st;
	bool exists = lstat(path, &st) == 0;
	if (exists && (starts_with(path, "/dev/") || starts_with(path, "/proc/") ||
		       stat(path, &st) < 0 || !S_ISREG(st.st_mode) || access(path, W_OK) < 0))
		return -1;

	AUTO_FREE char *target = exists ? realpath(path, NULL) : strdup(path);
	AUTO_FREE char *copy = target && *basename(target) ? strdup(target) : NULL;
	if (!copy)
		return -1;
	*basename(copy) = '\0';
	AUTO_CLOSE int fd = open(*copy ? copy : ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	if (fd < 0 || (exists && fchmod(fd, st.st_mode & ACCESSPERMS) < 0))
		return -1;
	cli->draft_target = MOVE(target);
	return MOVE_FD(fd);
}

/* A link cannot replace a file, so the draft has another name for a moment. */
static int publish_draft(struct cli *cli, struct symd_error *err)
{
	const char *target = cli->draft_target;
	SCOPED(buffer) draft = {0};
	SCOPED(buffer) beside = {0};
	buffer_printf(&draft, "/proc/self/fd/%d", cli->out_fd);
	buffer_printf(&beside, "%.*s.symctl-%d-%ju", (int)(basename(target) - target), target,
		      getpid(), (uintmax_t)monotonic_ms());
	if (linkat(AT_FDCWD, buffer_text(&draft), AT_FDCWD, buffer_text(&beside),
		   AT_SYMLINK_FOLLOW) == 0 &&
	    rename(buffer_text(&beside), target) == 0)
		return 0;
	int r = fail_errno(err, "cannot create %s", cli->out_name);
	unlink(buffer_text(&beside));
	return r;
}

int cli_redirect(struct cli *cli, const char *path, struct symd_error *err)
{
	if (!path || strcmp(path, "-") == 0)
		return 0;

	int fd = open_draft(cli, path);
	if (fd < 0)
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return fail_errno(err, "cannot create %s", path);
	cli->out_fd = fd;
	cli->out_name = path;
	return 0;
}

int cli_flush(struct cli *cli, struct symd_error *err)
{
	size_t size = cli->out.size;
	cli->out.size = 0;
	if (cli->out.failed)
		return fail_memory(err, "writing the output");
	if (size && cli->out_fd == STDOUT_FILENO)
		cli_progress_end(cli);
	if (write_all(cli->out_fd, cli->out.data, size) < 0)
		return fail_errno(err, "cannot write to %s", cli->out_name);
	return 0;
}

static void cli_clear(struct cli *cli)
{
	cli_progress_end(cli);
	symd_result_free(cli->result);
	symd_close(cli->symd);
	free(cli->debug_dirs.items);
	free(cli->binaries.items);
	free(cli->draft_target);
	buffer_clear(&cli->out);
}

int cli_main(const char *program, const struct command *command, int argc, char **argv)
{
	SCOPED(cli) cli = {
		.command = command,
		.args = argv,
		.arg_count = (size_t)argc,
		.options = {.size = sizeof(cli.options)},
		.out_fd = STDOUT_FILENO,
		.out_name = "standard output",
	};
	snprintf(cli.name, sizeof(cli.name), "%s%s%s", program ? program : "", program ? " " : "",
		 command->name);

	/* What was answered before a failure is still written, though a draft is dropped. */
	struct symd_error err;
	int r = command->run(&cli, &err);
	if (cli_flush(&cli, r < 0 ? NULL : &err) == 0 && r >= 0 &&
	    (!cli.draft_target || publish_draft(&cli, &err) == 0))
		return EXIT_SUCCESS;
	cli_warn(&cli, "%s", err.message);
	return EXIT_FAILURE;
}
