#include "libsymd/modules/archive.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/io.h"
#include "base/sort.h"
#include "base/text.h"
#include "libsymd/modules/inode.h"

#define SEPARATOR '!'

static int read_zip(int fd, struct zip *ret)
{
	struct file_identity identity;
	int r = file_identify(fd, &identity);
	return r < 0 ? r : zip_read(memory_of_file(&fd), identity.size, ret);
}

/* ---- Opening a member ---- */

/* A real file wins over a member. Sets `ret_member` to NULL for one. */
static int open_outermost(const char *path, const char **ret_member)
{
	int r = open_regular(path);
	*ret_member = NULL;
	for (const char *at = path; r == -ENOENT && (at = strchr(at, SEPARATOR)); at++) {
		AUTO_FREE char *outer = strndup(path, (size_t)(at - path));
		int fd = outer ? open_regular(outer) : -ENOMEM;
		/* Android's linker writes "!/". */
		*ret_member = at + 1 + (at[1] == '/');
		r = fd == -EISDIR ? -ENOENT : fd;
	}
	return r;
}

int open_file_or_archive(const char *path)
{
	const char *member;
	return open_outermost(path, &member);
}

static int copy_member(int fd, const struct zip_member *member)
{
	off_t offset = (off_t)zip_contents_offset(memory_of_file(&fd), member);
	if (!offset)
		return member->is_stored ? -EBADMSG : -ENOTSUP;
	AUTO_CLOSE int copy = memfd_create("member", MFD_CLOEXEC);
	if (copy < 0)
		return -errno;
	for (uint64_t left = member->size; left;) {
		ssize_t size = sendfile(copy, fd, &offset, MIN(left, 1024 * MIB));
		if (size <= 0)
			return size < 0 ? -errno : -EBADMSG;
		left -= (uint64_t)size;
	}
	return MOVE_FD(copy);
}

int open_file_or_member(const char *path)
{
	const char *name;
	AUTO_CLOSE int fd = open_outermost(path, &name);
	if (fd < 0 || !name)
		return MOVE_FD(fd);

	SCOPED(zip) zip = {0};
	int r = read_zip(fd, &zip);
	if (r < 0)
		return r == -ENOEXEC ? -EBADMSG : r;
	ARRAY_FOREACH(member, &zip.members)
		if (strcmp(member->name, name) == 0)
			return copy_member(fd, member);
	return -ENOENT;
}

const char *file_or_member_problem(int r)
{
	if (r == -ENOTSUP)
		return "it is compressed or encrypted in its archive, so unpack it";
	return r == -EBADMSG ? "its archive is not a whole zip file" : file_problem(r);
}

const char *archive_member_within(const char *path, const char *member_path)
{
	const char *name = basename(path);
	size_t length = strlen(name);
	for (const char *at = member_path; (at = strchr(at, SEPARATOR)); at++)
		if ((size_t)(at - member_path) > length && *(at - length - 1) == '/' &&
		    memcmp(at - length, name, length) == 0)
			return at;
	return NULL;
}

/* ---- Listing a mapped archive ---- */

void archive_clear(struct archive *archive)
{
	free(archive->libraries.items);
	arena_clear(&archive->paths);
}

static int open_under(const char *root, const struct symd_mapped_file *file)
{
	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s%s", root, file->path);
	AUTO_CLOSE int fd = open_regular(buffer_text(&path));
	return fd < 0 || mapped_file_has_inode(file, fd) ? MOVE_FD(fd) : -ESTALE;
}

/* The places are those of locate() that need no build id. */
static int open_mapped(const struct symd *symd, const struct symd_mapped_file *file)
{
	for (const char *const *path = symd->options.binaries; *path; path++)
		if (strcmp(basename(*path), basename(file->path)) == 0)
			return open_regular(*path);

	int fd = open_under(symd->options.sysroot ? symd->options.sysroot : "", file);
	if (fd >= 0 || !file->pid)
		return fd;
	char root[32];
	snprintf(root, sizeof(root), "/proc/%u/root", file->pid);
	return open_under(root, file);
}

static bool is_elf(struct symd_memory file, uint64_t offset)
{
	struct elf_file elf;
	return elf_read_header(file, offset, &elf) == 0;
}

bool archive_list(const struct symd *symd, const struct symd_mapped_file *file, struct archive *ret)
{
	AUTO_CLOSE int fd = *file->path == '/' ? open_mapped(symd, file) : -ENOENT;
	struct symd_memory memory = memory_of_file(&fd);
	SCOPED(zip) zip = {0};
	int r = fd < 0 || is_elf(memory, 0) ? -ENOEXEC : read_zip(fd, &zip);
	if (r < 0)
		return r != -ENOMEM;

	ARRAY_FOREACH(member, &zip.members) {
		struct archived_library library = {zip_contents_offset(memory, member),
						   member->size, NULL};
		if (!library.file_offset || !is_elf(memory, library.file_offset))
			continue;
		library.path =
			arena_printf(&ret->paths, "%s%c%s", file->path, SEPARATOR, member->name);
		if (!library.path || !array_push(&ret->libraries, library))
			return false;
	}
	return true;
}

const struct archived_library *archive_find(const struct archive *archive, uint64_t file_offset)
{
	size_t count = count_keys_up_to(archive->libraries.items, archive->libraries.count,
					sizeof(struct archived_library), file_offset);
	const struct archived_library *library =
		count ? &archive->libraries.items[count - 1] : NULL;
	return library && file_offset - library->file_offset < library->size ? library : NULL;
}
