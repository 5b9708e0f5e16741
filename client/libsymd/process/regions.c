#include "libsymd/process/regions.h"

#include <assert.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/text.h"
#include "elf/header.h"

#define DELETED_SUFFIX " (deleted)"
#define ESCAPED_NEWLINE "\\012"
#define HUGE_PAGE_PATH "/anon_hugepage" DELETED_SUFFIX
#define MAX_VDSO_SIZE MIB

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

/* The search for one file's module. */
struct opening {
	struct symd *symd;
	struct regions *regions;
	const struct region *region;
	const char *path;
	const char *listed_path; /* with its newlines still escaped */
	bool deleted;
	int mapped_status; /* of reading `mapped` from the process */
	struct elf_identity mapped;

	struct symd_module *module;
	struct buffer problem; /* the first, which is about the likeliest place */
	bool unchecked;
	bool not_elf;
};

static void file_list_clear(struct file_list *list)
{
	ARRAY_FOREACH(file, &list->files)
		backing_unref(file->backing);
	free(list->files.items);
	free(list->file_of_region);
	int_map_clear(&list->positions);
}

static void opening_clear(struct opening *opening)
{
	elf_identity_clear(&opening->mapped);
	buffer_clear(&opening->problem);
	symd_module_close(opening->module);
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

/* ---- Telling the right file from a wrong one ---- */

static void describe_build_id(struct buffer *out, const struct elf_identity *identity)
{
	if (identity->build_id.size)
		text_append_hex(out, buffer_bytes(&identity->build_id));
	else
		buffer_append_text(out, "none");
}

static bool same_build_id(const struct elf_identity *a, const struct elf_identity *b)
{
	return bytes_equal(buffer_bytes(&a->build_id), buffer_bytes(&b->build_id));
}

/* With no build id to go by, the segments and the inode are the next best evidence. */
static bool is_the_mapped_file(struct opening *opening, int fd, const struct elf_identity *found,
			       struct buffer *why_not)
{
	const struct elf_identity *mapped = &opening->mapped;
	bool has_header = opening->mapped_status == 0;
	if (has_header && (mapped->build_id.size || mapped->is_whole) &&
	    !same_build_id(mapped, found)) {
		buffer_append_text(why_not, "build id mismatch: the file has ");
		describe_build_id(why_not, found);
		buffer_append_text(why_not, ", and the process had ");
		describe_build_id(why_not, mapped);
		return false;
	}
	if (has_header && mapped->build_id.size)
		return true;

	struct file_identity identity;
	uint64_t inode = opening->region->inode;
	bool same_layout = !has_header ||
			   bytes_equal(buffer_bytes(&mapped->layout), buffer_bytes(&found->layout));
	bool same_file = inode ? file_identify(fd, &identity) == 0 && identity.inode == inode
			       : !opening->deleted;
	opening->unchecked = !inode && !has_header;
	if (!same_layout || !same_file)
		buffer_append_text(why_not, "the file is not the one that the process had mapped");
	return same_layout && same_file;
}

/* Only a file that the daemon refuses is a problem of that file. */
static int offer(struct opening *opening, int fd, const char *name, struct buffer *why_not,
		 struct symd_error *err)
{
	struct symd_error problem;
	int r = symd_module_open_fd(opening->symd, fd, name, SYMD_PART_UNWIND, &opening->module,
				    &problem);
	if (r == -ENOEXEC)
		buffer_append_text(why_not, problem.message);
	return r < 0 && r != -ENOEXEC ? fail(err, -r, "%s", problem.message) : 0;
}

static int try_candidate(struct opening *opening, const struct candidate *candidate,
			 struct buffer *why_not, struct symd_error *err)
{
	if (!candidate->path || !candidate->name)
		return fail_memory(err, "looking for a process's files");
	AUTO_CLOSE int fd = open_regular(candidate->path);
	if (fd < 0) {
		buffer_printf(why_not, "cannot open %s: %s", candidate->path, file_problem(fd));
		return 0;
	}

	SCOPED(elf_identity) found = {0};
	struct symd_memory file = memory_of_file(&fd);
	int r = elf_identify(&file, 0, &found);
	if (r == -ENOMEM)
		return fail_memory(err, "looking for a process's files");
	if (r < 0) {
		opening->not_elf = opening->mapped_status < 0;
		buffer_printf(why_not, "%s is not a whole ELF file", candidate->path);
		return 0;
	}
	return is_the_mapped_file(opening, fd, &found, why_not)
		       ? offer(opening, fd, candidate->name, why_not, err)
		       : 0;
}

static int search_candidates(struct opening *opening, const char *path, struct symd_error *err)
{
	struct regions *regions = opening->regions;
	struct candidate candidates[MAX_CANDIDATES];
	size_t count = regions->list_candidates(regions, opening->region, path, candidates);

	int r = 0;
	for (size_t i = 0; r == 0 && i < count && !opening->module; i++) {
		SCOPED(buffer) ignored = {0};
		r = try_candidate(opening, &candidates[i],
				  opening->problem.size ? &ignored : &opening->problem, err);
	}
	if (opening->module || opening->not_elf)
		opening->problem.size = 0;
	return r;
}

/* The kernel's library has no file, but all of it is in memory. */
static int copy_vdso(struct opening *opening, struct symd_error *err)
{
	const struct region *region = opening->region;
	size_t size = MIN(region->end - region->start, MAX_VDSO_SIZE);
	AUTO_FREE uint8_t *image = malloc(size);
	if (!image)
		return fail_memory(err, "copying the vdso");
	if (!memory_read(&opening->regions->memory, region->start, image, size)) {
		buffer_append_text(&opening->problem, "its memory cannot be read");
		return 0;
	}

	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (fd < 0 || write_all(fd, image, size) < 0)
		return fail_errno(err, "cannot copy the vdso");
	return offer(opening, fd, NULL, &opening->problem, err);
}

static int find_module(struct opening *opening, const struct region *header, struct symd_error *err)
{
	if (strcmp(opening->path, VDSO_PATH) == 0)
		return copy_vdso(opening, err);

	opening->mapped_status =
		header ? elf_identify(&opening->regions->memory, header->start, &opening->mapped)
		       : -ENODATA;
	if (opening->mapped_status == -ENOMEM)
		return fail_memory(err, "looking for a process's files");
	/* JIT compilers map code from files too. */
	if (opening->path[0] == '[' || opening->mapped_status == -ENOEXEC)
		return 0;

	/* Without its file, the daemon may still know the module. */
	int r = search_candidates(opening, opening->path, err);
	if (r == 0 && !opening->module && strcmp(opening->path, opening->listed_path) != 0) {
		r = search_candidates(opening, opening->listed_path, err);
		opening->path = opening->module ? opening->listed_path : opening->path;
	}
	const struct buffer *build_id = &opening->mapped.build_id;
	if (r < 0 || opening->module || !build_id->size || build_id->size > BUILD_ID_MAX_SIZE)
		return r;
	return symd_module_open_build_id(opening->symd, build_id->data, build_id->size,
					 &opening->module, err);
}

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

static int open_file(struct regions *regions, struct symd *symd, const struct region *region,
		     struct mapped_file *file, struct symd_error *err)
{
	SCOPED(opening) opening = {symd, regions, .region = region};
	opening.deleted = is_deleted(region->path);
	size_t length = strlen(region->path) - opening.deleted * strlen(DELETED_SUFFIX);
	if (!(opening.listed_path = arena_string(regions->arena, region->path, length)) ||
	    !(opening.path = restore_newlines(regions->arena, opening.listed_path)))
		return fail_memory(err, "listing a process's files");

	int r = file->has_code ? find_module(&opening, file->header, err) : 0;
	if (r < 0)
		return r;
	const char *problem = opening.problem.size ? buffer_text(&opening.problem) : NULL;
	if (opening.problem.failed || !(file->backing = backing_new(opening.path, problem)))
		return fail_memory(err, "listing a process's files");
	file->backing->own_module = MOVE(opening.module);

	/* gdb's cores do not tell data from code, and few will miss a locale or a JIT's memfd. */
	if (problem && opening.mapped_status == -ENODATA && regions->has_elf_headers)
		return 0;
	if (!problem && opening.unchecked)
		problem = "its build id is not in the core, so the file is used unchecked";
	return problem ? regions_warn(regions,
				      arena_printf(regions->arena, "%s: %s", opening.path, problem),
				      err)
		       : 0;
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
