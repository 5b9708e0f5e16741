/* A snapshot from a file, in any of the formats of a table. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "snapshot/core.h"
#include "snapshot/minidump.h"

#define MAGIC_SIZE 4
/* No dump is shorter than an ELF header. */
#define MIN_DUMP_SIZE sizeof(Elf64_Ehdr)

static const struct dump_format {
	const char *magic;
	/* Fills an empty snapshot from its `dump_fd`, modules included. */
	int (*read)(struct snapshot *snapshot, uint64_t file_size, struct symd_error *err);
} formats[] = {
	{ELFMAG, core_read},
	{MINIDUMP_MAGIC, minidump_read},
};

static int find_format(int fd, uint64_t file_size, const struct dump_format **ret,
		       struct symd_error *err)
{
	char magic[MAGIC_SIZE];
	struct symd_memory file = memory_of_file(&fd);
	bool has_magic = memory_read(&file, 0, magic, sizeof(magic));
	*ret = NULL;
	for (size_t i = 0; has_magic && i < COUNT_OF(formats); i++)
		if (memcmp(magic, formats[i].magic, sizeof(magic)) == 0)
			*ret = &formats[i];

	if (has_magic && !*ret)
		return fail(err, ENOEXEC, "not a core file or a minidump");
	if (!has_magic || file_size < MIN_DUMP_SIZE)
		return fail(err, ENOEXEC,
			    "not a core file or a minidump: it has only %" PRIu64 " bytes",
			    file_size);
	return 0;
}

int dump_read(int fd, struct snapshot **ret, struct symd_error *err)
{
	struct file_identity identity;
	int r = file_identify(fd, &identity);
	if (r < 0)
		return fail(err, -r, "cannot read the core: %s", file_problem(r));
	const struct dump_format *format;
	if ((r = find_format(fd, identity.size, &format, err)) < 0)
		return r;

	OWNED(snapshot) snapshot = snapshot_new();
	if (!snapshot)
		return fail_memory(err, "reading a core");
	if ((snapshot->dump_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)) < 0)
		return fail_errno(err, "cannot keep the core open");
	if ((r = format->read(snapshot, identity.size, err)) < 0)
		return r;
	snapshot_order_threads(snapshot);
	*ret = MOVE(snapshot);
	return 0;
}
