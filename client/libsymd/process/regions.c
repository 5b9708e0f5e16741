#include "libsymd/process/regions.h"

#include <assert.h>

#include "base/hash.h"
#include "base/text.h"
#include "elf/header.h"

#define DELETED_SUFFIX " (deleted)"
#define ESCAPED_NEWLINE "\\012"
#define HUGE_PAGE_PATH "/anon_hugepage" DELETED_SUFFIX

/* The regions of one file. */
struct mapped_file {
	const struct region *header; /* one that starts at the file's first byte, or NULL */
	bool has_code;
	struct backing *backing;
};

struct file_list {
	ARRAY(struct mapped_file) files;
	struct int_map positions; /* from file_key() to 1 more than its latest position */
	size_t *file_of_region;
};

static void file_list_clear(struct file_list *list)
{
	ARRAY_FOREACH(file, &list->files)
		backing_unref(file->backing);
	free(list->files.items);
	free(list->file_of_region);
	int_map_clear(&list->positions);
}

void regions_clear(struct regions *regions)
{
	free(regions->list.items);
	free(regions->warnings.items);
}

int regions_warn(struct regions *regions, const char *warning, struct symd_error *err)
{
	return warning && array_push(&regions->warnings, warning)
		       ? 0
		       : fail_memory(err, "listing a process's files");
}

/* ---- Opening one file ---- */

static bool is_deleted(const char *path)
{
	size_t length = strlen(path);
	size_t suffix = strlen(DELETED_SUFFIX);
	return length > suffix && strcmp(path + length - suffix, DELETED_SUFFIX) == 0;
}

/* /proc escapes a newline but no backslash, so this is only the likelier reading. gdb copies its
 * spelling into cores. NULL when memory ran out. */
static const char *restore_newlines(struct arena *arena, const char *path)
{
	char *restored = arena_alloc(arena, strlen(path) + 1);
	for (char *to = restored; to; to++) {
		bool escaped = strncmp(path, ESCAPED_NEWLINE, strlen(ESCAPED_NEWLINE)) == 0;
		if (!(*to = (char)(escaped ? '\n' : *path)))
			break;
		path += escaped ? strlen(ESCAPED_NEWLINE) : 1;
	}
	return restored;
}

static const char *moved_to(const struct regions *regions, const struct region *region)
{
	const struct region *entry = regions_find(regions, regions->entry_addr);
	bool is_program = entry && entry->path && strcmp(region->path, entry->path) == 0;
	return is_program ? regions->executable : NULL;
}

static int warn_of_file(struct regions *regions, const struct located *located, const char *problem,
			struct symd_error *err)
{
	/* gdb's cores do not tell data from code, and few will miss a locale or a JIT's memfd. */
	if (problem && located->lacks_headers && regions->has_elf_headers)
		return 0;
	if (located->unchecked)
		problem = "its build id is not in the core, so the file is used unchecked";
	if (!problem)
		return 0;
	return regions_warn(regions, arena_printf(regions->arena, "%s: %s", located->path, problem),
			    err);
}

static int open_file(struct regions *regions, struct symd *symd, const struct region *region,
		     struct mapped_file *file, struct symd_error *err)
{
	bool deleted = is_deleted(region->path);
	size_t length = strlen(region->path) - (deleted ? strlen(DELETED_SUFFIX) : 0);
	const char *listed_path = arena_string(regions->arena, region->path, length);
	const char *path = listed_path ? restore_newlines(regions->arena, listed_path) : NULL;
	if (!path)
		return fail_memory(err, "listing a process's files");

	const struct loaded_file loaded = {
		.memory = &regions->memory,
		.header_addr = file->header ? &file->header->start : NULL,
		.mapping = {region->start, region->end},
		.deleted = deleted,
		.has_own_mounts = regions->has_own_mounts,
		.other_path = strcmp(path, listed_path) != 0 ? listed_path : NULL,
		.moved_to = moved_to(regions, region),
	};
	const struct locate_request request = {
		.file = {.path = path, .inode = region->inode, .pid = regions->live_pid},
		.loaded = &loaded,
		.parts = SYMD_PART_UNWIND,
		.debug_parts = SYMD_PART_LINES,
	};
	SCOPED(located) located = {.path = path};
	bool is_module = file->has_code && (*path != '[' || strcmp(path, VDSO_PATH) == 0);
	int r = is_module ? locate(symd, &request, &located, err) : 0;
	if (r < 0)
		return r;

	const char *problem = located.problem.size ? buffer_text(&located.problem) : NULL;
	if (!(file->backing = backing_new(located.path, problem)))
		return fail_memory(err, "listing a process's files");
	file->backing->own_module = MOVE(located.module);
	return warn_of_file(regions, &located, problem, err);
}

/* ---- The space ---- */

static uint64_t file_key(const struct region *region)
{
	return (hash_bytes(region->path, strlen(region->path)) ^ region->inode << 1) | 1;
}

/* A core has no inodes, and files that were deleted may have had one path in turn, as a reloaded
 * plugin's do. Then a first page that follows code starts another file. */
static bool may_start_a_namesake(const struct region *region)
{
	return region->file_offset == 0 && !region->inode && is_deleted(region->path);
}

static bool is_readable(const struct regions *regions, const struct region *region)
{
	return memory_read(&regions->memory, region->start, &(uint8_t){0}, 1);
}

/* Gives the region's file, or NULL when memory ran out. */
static const struct mapped_file *list_region(const struct regions *regions, struct file_list *list,
					     const struct region *region)
{
	uint64_t *position = int_map_at(&list->positions, file_key(region));
	if (!position)
		return NULL;
	bool may_start = may_start_a_namesake(region);
	if (!*position || (may_start && list->files.items[*position - 1].has_code)) {
		if (!array_push(&list->files, (struct mapped_file){0}))
			return NULL;
		*position = list->files.count;
	}

	/* lld maps a small file's first page again for its data, so the nearest header counts. */
	struct mapped_file *file = &list->files.items[*position - 1];
	if (file->header ? may_start && is_readable(regions, region) : region->file_offset == 0)
		file->header = region;
	file->has_code |= region->executable;
	list->file_of_region[region - regions->list.items] = *position - 1;
	return file;
}

/* Servers copy their code onto huge pages, in place. The copy shows as memory of no file, but it is
 * still the code of the module whose header lies before it. */
static void reclaim_moved_code(const struct regions *regions, const struct region *header,
			       struct region *region)
{
	bool is_anonymous = !region->path || strcmp(region->path, HUGE_PAGE_PATH) == 0;
	if (region->executable && is_anonymous &&
	    elf_locate_code(&regions->memory, header->start, region->start, &region->file_offset)) {
		region->path = header->path;
		region->inode = header->inode;
	}
}

static bool list_files(struct regions *regions, struct file_list *list)
{
	if (!(list->file_of_region = calloc(regions->list.count + 1, sizeof(size_t))))
		return false;

	const struct region *header = NULL;
	ARRAY_FOREACH(region, &regions->list) {
		if (header)
			reclaim_moved_code(regions, header, region);
		if (!region->path)
			continue;
		const struct mapped_file *file = list_region(regions, list, region);
		if (!file)
			return false;
		header = file->header;
	}
	return true;
}

static int map_region(struct regions *regions, struct file_list *list, const struct region *region,
		      struct symd_space *space, struct symd_error *err)
{
	struct symd_mapping mapping = {region->start, region->end, region->file_offset,
				       .flags = region->executable ? 0 : SYMD_NOT_EXECUTABLE};
	if (!region->path)
		return symd_space_map(space, &mapping, err);

	size_t position = list->file_of_region[region - regions->list.items];
	assert(list->files.items && position < list->files.count);
	struct mapped_file *file = &list->files.items[position];
	int r = file->backing ? 0 : open_file(regions, space->symd, region, file, err);
	if (r < 0)
		return r;
	mapping.module = file->backing->own_module;
	return space_map_backed(space, &mapping, file->backing, err);
}

int regions_to_space(struct regions *regions, struct symd *symd, uint32_t machine,
		     struct symd_space **ret, struct symd_error *err)
{
	SCOPED(file_list) list = {0};
	if (!list_files(regions, &list))
		return fail_memory(err, "listing a process's files");

	OWNED(symd_space) space = NULL;
	int r = symd_space_new(symd, machine, &space, err);
	for (size_t i = 0; r == 0 && i < regions->list.count; i++)
		r = map_region(regions, &list, &regions->list.items[i], space, err);
	if (r == 0)
		*ret = MOVE(space);
	return r;
}
