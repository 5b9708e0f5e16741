/* Files and time. */
#pragma once

#include <time.h>

#include "base/bytes.h"

/* These return 0 or a negative errno, and leave errno set. */
int write_all(int fd, const void *data, size_t size);
/* Creates `path` and its missing parents, for their owner alone. */
int make_directories(const char *path);
/* Deletes as much as it can of a folder, and follows no link. */
void remove_tree(const char *path);

/* What tells one state of a file from another without reading it. It has no padding. */
struct file_identity {
	uint64_t device;
	uint64_t inode;
	uint64_t size;
	uint64_t changed_ns;
};

/* Fails with EISDIR or EINVAL unless `fd` is a regular file, and EBADF unless it can be read. */
int file_identify(int fd, struct file_identity *ret);

static inline bool file_identity_equal(const struct file_identity *a, const struct file_identity *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

/* Opens `path` for reading if it is a regular file, and never waits for a FIFO's writer. Returns
 * the descriptor, or a negative errno as file_identify() does. */
int open_regular(const char *path);

/* Words for a failure of the two functions above. */
const char *file_problem(int r);

/* Frees the whole pages within `bytes`. Those of a file come back when read; others as zeros. */
void drop_pages(struct bytes bytes);

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)MAX(time.tv_sec, 0) * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t monotonic_ns(void);

static inline uint64_t monotonic_ms(void)
{
	return monotonic_ns() / 1000000;
}
