#include "render/console.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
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

/* Such a path stands for a file that another process holds open, and would not see replaced. */
static bool names_descriptor(const char *path)
{
	return starts_with(path, "/dev/std") || starts_with(path, "/dev/fd/") ||
	       starts_with(path, "/proc/");
}

/* A file without a name, beside `target`; or in memory, where the folder allows no such file. */
static int open_draft(const char *target, const struct stat *old)
{
	AUTO_FREE char *folder = strndup(target, (size_t)(basename(target) - target));
	if (!folder)
		return -1;
	AUTO_CLOSE int fd = open(*folder ? folder : ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
	if (fd >= 0 && (!old || fchmod(fd, old->st_mode & ACCESSPERMS) == 0))
		return MOVE_FD(fd);
	return old || errno == EOPNOTSUPP ? memfd_create("symctl-output", MFD_CLOEXEC) : -1;
}

/* Leaves errno set on failure. */
static int open_output(struct console *console, const char *path)
{
	struct stat st;
	bool exists = stat(path, &st) == 0;
	if (exists ? !S_ISREG(st.st_mode) : errno != ENOENT || !*basename(path))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (exists && access(path, W_OK) < 0)
		return -1;

	console->draft_target =
		exists && !names_descriptor(path) ? realpath(path, NULL) : strdup(path);
	return console->draft_target ? open_draft(console->draft_target, exists ? &st : NULL) : -1;
}

/* A link cannot replace a file, so the draft has another name for a moment. */
static int rename_draft(int fd, const char *target)
{
	SCOPED(buffer) draft = {0};
	SCOPED(buffer) beside = {0};
	buffer_printf(&draft, "/proc/self/fd/%d", fd);
	buffer_printf(&beside, "%.*s.symctl-%d-%ju", (int)(basename(target) - target), target,
		      getpid(), (uintmax_t)monotonic_ms());
	if (linkat(AT_FDCWD, buffer_text(&draft), AT_FDCWD, buffer_text(&beside),
		   AT_SYMLINK_FOLLOW) == 0 &&
	    rename(buffer_text(&beside), target) == 0)
		return 0;
	unlink(buffer_text(&beside));
	return -1;
}

/* What lies past the old end is written first, so that a full disk leaves the old contents. */
static int copy_draft(int draft, int fd)
{
	off_t size = lseek(draft, 0, SEEK_END), old_size = lseek(fd, 0, SEEK_END);
	off_t at = old_size;
	while (at < size && sendfile(fd, draft, &at, (size_t)(size - at)) > 0)
		continue;
	if (at < size || fsync(fd) < 0) {
		int code = errno;
		if (ftruncate(fd, old_size) == 0)
			errno = code;
		return -1;
	}

	off_t overlap = MIN(size, old_size);
	for (at = lseek(fd, 0, SEEK_SET); at < overlap;)
		if (sendfile(fd, draft, &at, (size_t)(overlap - at)) <= 0)
			return -1;
	return ftruncate(fd, size) < 0 ? -1 : fsync(fd);
}

/* It is copied where it cannot be renamed: to a mounted file, through a link that is to stay, or
 * into a folder that is not ours. */
static int place_draft(struct console *console, struct symd_error *err)
{
	const char *target = console->draft_target;
	struct stat st;
	bool exists = lstat(target, &st) == 0;
	if (exists && fsync(console->fd) < 0)
		return fail_errno(err, "cannot write to %s", console->out_name);
	if ((!exists || S_ISREG(st.st_mode)) && rename_draft(console->fd, target) == 0)
		return 0;

	AUTO_CLOSE int fd = open(target, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd >= 0 && copy_draft(console->fd, fd) == 0)
		return 0;
	int r = fail_errno(err, "cannot write to %s", console->out_name);
	if (fd >= 0 && !exists)
		unlink(target);
	return r;
}

int console_redirect(struct console *console, const char *path, struct symd_error *err)
{
	/* Opened anew, standard output would lose its position, and a log its earlier lines. */
	if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
		return 0;

	int fd = open_output(console, path);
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
	if (r < 0 || !console->draft_target)
		return r;

	sigset_t all, before;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	r = place_draft(console, err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return r;
}

void console_clear(struct console *console)
{
	console_progress_end(console);
	free(console->draft_target);
	buffer_clear(&console->out);
}
