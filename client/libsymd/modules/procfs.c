#include "libsymd/modules/procfs.h"

#include <fcntl.h>
#include <stdio.h>

#define READ_SIZE (16 * KIB)
#define MAX_FILE_SIZE (512 * MIB)
#define PROC_PATH_SIZE 64

int read_whole_file(const char *path, struct buffer *out, struct symd_error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	for (;;) {
		uint8_t *to = buffer_reserve(out, READ_SIZE);
		if (!to)
			return fail_memory(err, "reading a file");
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, to, READ_SIZE));
		if (got < 0)
			return fail_errno(err, "cannot read %s", path);
		out->size += (size_t)got;
		if (out->size > MAX_FILE_SIZE)
			return fail(err, E2BIG, "%s is past the limit of %zu MiB", path,
				    MAX_FILE_SIZE / MIB);
		if (got == 0) {
			*to = '\0';
			return 0;
		}
	}
}

int proc_read(uint32_t pid, const char *name, struct buffer *out, struct symd_error *err)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	return read_whole_file(path, out, err);
}

int proc_open(uint32_t pid, const char *name)
{
	char path[PROC_PATH_SIZE];
	snprintf(path, sizeof(path), "/proc/%u/%s", pid, name);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}
