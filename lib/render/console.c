#include "render/console.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"

void console_warn(struct console *console, const char *format, ...)
{
	SCOPED(buffer) line = {0};
	buffer_printf(&line, "%s: ", console->name);
	va_list args;
	va_start(args, format);
	text_vprintf_escaped(&line, format, args);
	va_end(args);
	console_progress_end(console);
	fprintf(stderr, "%s\n", buffer_text(&line));
}

void console_progress(struct console *console, const char *format, ...)
{
	struct winsize window;
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) < 0)
		return;

	SCOPED(buffer) line = {0};
	va_list args;
	va_start(args, format);
	text_vprintf_escaped(&line, format, args);
	va_end(args);
	/* A line that wraps could not be erased. */
	fprintf(stderr, ERASE_LINE "%.*s", (window.ws_col ? window.ws_col : 80) - 1,
		buffer_text(&line));
	console->progress_shown = true;
}

void console_progress_end(struct console *console)
{
	if (console->progress_shown)
		fputs(ERASE_LINE, stderr);
	console->progress_shown = false;
}

/* A file without a name, beside `path`. Fails if that is better written in place: a device, a pipe,
 * or a file whose folder or file system allows no such draft. */
static int open_draft(struct console *console, const char *path)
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
	console->draft_target = MOVE(target);
	return MOVE_FD(fd);
}

/* A link cannot replace a file, so the draft has another name for a moment. */
static int rename_draft(struct console *console, struct symd_error *err)
{
	const char *target = console->draft_target;
	SCOPED(buffer) draft = {0};
	SCOPED(buffer) beside = {0};
	buffer_printf(&draft, "/proc/self/fd/%d", console->fd);
	buffer_printf(&beside, "%.*s.symctl-%d-%ju", (int)(basename(target) - target), target,
		      getpid(), (uintmax_t)monotonic_ms());
	if (linkat(AT_FDCWD, buffer_text(&draft), AT_FDCWD, buffer_text(&beside),
		   AT_SYMLINK_FOLLOW) == 0 &&
	    rename(buffer_text(&beside), target) == 0)
		return 0;
	int r = fail_errno(err, "cannot create %s", console->out_name);
	unlink(buffer_text(&beside));
	return r;
}

int console_redirect(struct console *console, const char *path, struct symd_error *err)
{
	if (!path || strcmp(path, "-") == 0)
		return 0;

	int fd = open_draft(console, path);
	if (fd < 0)
		fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0) {
		console->out.size = 0;
		return fail_errno(err, "cannot create %s", path);
	}
	console->fd = fd;
	console->out_name = path;
	return 0;
}

int console_flush(struct console *console, struct symd_error *err)
{
	size_t size = console->out.size;
	console->out.size = 0;
	if (console->out.failed)
		return fail_memory(err, "writing the output");
	if (size && console->fd == STDOUT_FILENO)
		console_progress_end(console);
	if (write_all(console->fd, console->out.data, size) < 0)
		return fail_errno(err, "cannot write to %s", console->out_name);
	return 0;
}

int console_commit(struct console *console, struct symd_error *err)
{
	int r = console_flush(console, err);
	return r == 0 && console->draft_target ? rename_draft(console, err) : r;
}

void console_clear(struct console *console)
{
	console_progress_end(console);
	free(console->draft_target);
	buffer_clear(&console->out);
}
