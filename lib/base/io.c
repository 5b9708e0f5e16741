/* glibc has no call for any of these; each is a few system calls. */
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(fd, (const uint8_t *)data + done, size - done);
		if (written < 0 && errno != EINTR)
			return -errno;
		done += (size_t)MAX(written, 0);
	}
	return 0;
}

int make_directories(const char *path)
{
	if (mkdir(path, 0700) == 0 || errno == EEXIST)
		return 0;

	const char *slash = strrchr(path, '/');
	if (errno != ENOENT || !slash || slash == path)
		return -errno;

	AUTO_FREE char *parent = strndup(path, (size_t)(slash - path));
	int r = parent ? make_directories(parent) : -ENOMEM;
	if (r < 0)
		return r;
	return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : -errno;
}

static int remove_entry(const char *path, UNUSED const struct stat *st, UNUSED int type,
			UNUSED struct FTW *where)
{
	remove(path);
	return 0;
}

void remove_tree(const char *path)
{
	nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int require_regular(const struct stat *st)
{
	if (S_ISREG(st->st_mode))
		return 0;
	return S_ISDIR(st->st_mode) ? -EISDIR : -EINVAL;
}

int file_identify(int fd, struct file_identity *ret)
{
	struct stat st;
	if (fstat(fd, &st) < 0)
		return -errno;

	int flags = fcntl(fd, F_GETFL);
	if ((flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY)
		return -EBADF;

	*ret = (struct file_identity){
		.device = st.st_dev,
		.inode = st.st_ino,
		.size = (uint64_t)st.st_size,
		.changed_ns = timespec_ns(st.st_ctim),
	};
	return require_regular(&st);
}

int open_regular(const char *path)
{
	/* Opening a device can have effects of its own, so look first. */
	struct stat st;
	int r = stat(path, &st) < 0 ? -errno : require_regular(&st);
	if (r < 0)
		return r;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return fd < 0 ? -errno : fd;
}

const char *file_problem(int r)
{
	if (r == -EINVAL)
		return "not a regular file";
	if (r == -EBADF)
		return "not open for reading";
	return strerrordesc_np(-r);
}

void drop_pages(struct bytes bytes)
{
	size_t page_size = (size_t)getpagesize();
	size_t skip = -(uintptr_t)bytes.data % page_size;
	if (bytes.size >= skip + page_size)
		madvise((void *)(bytes.data + skip), (bytes.size - skip) / page_size * page_size,
			MADV_DONTNEED);
}

uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return timespec_ns(now);
}
