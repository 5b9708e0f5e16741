#include "libsymd/process/mmap_record.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/cursor.h"
#include "base/io.h"
#include "elf/mapped_path.h"
#include "libsymd/modules/locate.h"

#define BUILD_ID_ROOM 20

/* The next 24 bytes hold either a build id or an inode. */
static void read_identity(struct cursor *c, bool has_build_id, struct symd_mapped_file *file)
{
	if (!has_build_id) {
		cursor_skip(c, 8); /* the device */
		file->inode = cursor_u64(c);
		file->inode_generation = cursor_u64(c);
		return;
	}
	file->build_id_size = cursor_u8(c);
	cursor_skip(c, 3);
	file->build_id = cursor_bytes(c, BUILD_ID_ROOM).data;
	if (file->build_id_size > BUILD_ID_ROOM)
		cursor_fail(c);
}

int mmap_record_read(struct bytes bytes, struct mmap_record *ret, struct symd_error *err)
{
	struct cursor c = cursor_over(bytes, false);
	uint32_t type = cursor_u32(&c);
	uint16_t misc = cursor_u16(&c);
	if (type != PERF_RECORD_MMAP2)
		return fail(err, EINVAL, "a record of type %u is no PERF_RECORD_MMAP2", type);
	cursor_skip(&c, 2); /* its size */

	*ret = (struct mmap_record){.file = {.size = sizeof(ret->file), .pid = cursor_u32(&c)}};
	cursor_skip(&c, 4); /* the thread */
	ret->mapping.start = cursor_u64(&c);
	ret->mapping.end = add_saturating(ret->mapping.start, cursor_u64(&c));
	ret->mapping.file_offset = cursor_u64(&c);
	read_identity(&c, misc & PERF_RECORD_MISC_MMAP_BUILD_ID, &ret->file);
	ret->mapping.flags = cursor_u32(&c) & PROT_EXEC ? 0 : SYMD_NOT_EXECUTABLE;
	cursor_skip(&c, 4); /* the flags of mmap() */
	ret->mapping.path = cursor_string(&c);
	return c.overrun ? fail(err, EBADMSG, "the PERF_RECORD_MMAP2 is malformed") : 0;
}

/* A file that is written over keeps its inode. Its time tells the locator that it is a new one. */
static uint64_t modified_unix_ns(const struct symd_mapped_file *file)
{
	SCOPED(buffer) theirs = {0};
	buffer_printf(&theirs, "/proc/%u/root%s", file->pid, file->path);
	struct stat st;
	if (*file->path != '/' ||
	    (stat(buffer_text(&theirs), &st) < 0 && stat(file->path, &st) < 0))
		return 0;
	return timespec_ns(st.st_mtim);
}

static int map_binary(struct symd_space *space, struct symd_locator *locator,
		      struct mmap_record record, struct symd_error *err)
{
	const char *name = mapped_path_by_class(record.mapping.path, record.mapping.start,
						sizeof(void *) == 8);
	AUTO_FREE char *path = strndup(name, mapped_path_length(name));
	if (!path)
		return fail_memory(err, "changing an address space");
	record.file.path = path;
	if (!record.file.build_id_size)
		record.file.recorded_unix_ns = modified_unix_ns(&record.file);

	const struct symd_binary *binary;
	int r = symd_locator_add_mapping(locator, &record.file, &record.mapping.file_offset,
					 &binary, err);
	if (r < 0 || (r = symd_locator_find(locator, binary, SYMD_LOCATE_SAME_KERNEL, err)) < 0)
		return r;
	record.mapping.module = binary->module;
	record.mapping.path = binary->path;
	record.mapping.problem = binary->problem;
	return symd_space_map(space, &record.mapping, err);
}

int symd_space_map_mmap2(struct symd_space *space, struct symd_locator *locator, const void *record,
			 size_t size, struct symd_error *err)
{
	struct mmap_record parsed;
	int r = mmap_record_read(bytes_of(record, size), &parsed, err);
	if (r < 0)
		return r;
	if (!(parsed.mapping.flags & SYMD_NOT_EXECUTABLE) &&
	    mapped_path_is_binary(parsed.mapping.path, parsed.file.build_id_size))
		return map_binary(space, locator, parsed, err);
	return symd_space_map(space, &parsed.mapping, err);
}
