#include "own_parts.h"

#include "base/hash.h"
#include "base/io.h"

static int no_file(UNUSED void *context, UNUSED const struct wanted *wanted, UNUSED unsigned index,
		   UNUSED struct buffer *name)
{
	return -ENOENT;
}

static void ignore_line(UNUSED void *context, UNUSED const char *line)
{
}

static void ignore_progress(UNUSED void *context, UNUSED unsigned percent_done)
{
}

struct convert_host bare_host(unsigned thread_count)
{
	return (struct convert_host){.open_file = no_file,
				     .log = ignore_line,
				     .progress = ignore_progress,
				     .thread_count = thread_count};
}

int own_part_file(enum part_kind kind, unsigned thread_count)
{
	struct convert_host host = bare_host(thread_count);
	AUTO_CLOSE int self = open_regular("/proc/self/exe");
	OWNED(module_files) files = NULL;
	struct symd_error err;
	int fd = scratch_file();
	assert_ok(files_open(&host, self, "the test", &files, &err), &err);
	assert_ok(convert_part(files, kind, NULL, fd, &err), &err);
	return fd;
}

struct part *part_from_file(int fd)
{
	struct part *part = NULL;
	struct symd_error err;
	assert_ok(part_open(fd, &part, &err), &err);
	assert_ok(part_validate(part, &err), &err);
	close(fd);
	return part;
}

int resealed_file(struct mapped_file *part)
{
	struct part_header *header = (void *)part->data;
	OWNED(hasher) hasher = hasher_new();
	hasher_add(hasher, header + 1, part->size - sizeof(*header));
	hasher_add(hasher, header, offsetof(struct part_header, checksum));
	header->checksum = hasher_digest(hasher);

	int fd = scratch_file();
	assert_int_equal(write_all(fd, part->data, part->size), 0);
	return fd;
}
