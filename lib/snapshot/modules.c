/* From a snapshot's regions to the files that they map. */
#include "base/hash.h"
#include "base/text.h"
#include "elf/mapped_path.h"
#include "snapshot/snapshot.h"

#define ESCAPED_NEWLINE "\\012"
#define HUGE_PAGE_PATH "/anon_hugepage (deleted)"

static bool is_deleted(const char *path)
{
	return path[mapped_path_length(path)] != '\0';
}

/* /proc escapes a newline but no backslash, so this is only the likelier reading. gdb copies its
 * spelling into cores. NULL when memory ran out. */
static const char *restore_newlines(struct arena *arena, const char *path)
{
	char *restored = arena_alloc(arena, strlen(path) + 1);
	if (!restored)
		return NULL;
	char *to = restored;
	while (*path) {
		bool escaped = starts_with(path, ESCAPED_NEWLINE);
		*to++ = (char)(escaped ? '\n' : *path);
		path += escaped ? strlen(ESCAPED_NEWLINE) : 1;
	}
	*to = '\0';
	return restored;
}

static uint64_t file_key(const struct region *region)
{
	return (hash_bytes(region->path, strlen(region->path)) ^ region->inode << 1) | 1;
}

/* A core has no inodes, and files that were deleted may have had one path in turn, as a reloaded
 * plugin's do. Then a first page that follows code starts another file. */
static bool may_start_another_file(const struct region *region)
{
	return region->file_offset == 0 && !region->inode && is_deleted(region->path);
}

static bool add_module(struct snapshot *snapshot, const struct region *region)
{
	bool deleted = is_deleted(region->path);
	size_t length = mapped_path_length(region->path);
	const char *listed = arena_string(&snapshot->arena, region->path, length);
	const char *path = listed ? restore_newlines(&snapshot->arena, listed) : NULL;
	if (!path)
		return false;
	struct snapshot_module module = {
		.start = region->start,
		.path = path,
		.other_path = strcmp(path, listed) != 0 ? listed : NULL,
		.deleted = deleted,
		.first = region,
	};
	return array_push(&snapshot->modules, module);
}

/* `latest` leads from file_key() to 1 more than the index of the latest such module. Gives the
 * region's module, or NULL when memory ran out. */
static const struct snapshot_module *assign_region(struct snapshot *snapshot,
						   const struct symd_memory *memory,
						   struct int_map *latest, struct region *region)
{
	uint64_t *number = int_map_at(latest, file_key(region));
	if (!number)
		return NULL;
	bool may_start = may_start_another_file(region);
	if (!*number || (may_start && snapshot->modules.items[*number - 1].has_code)) {
		if (!add_module(snapshot, region))
			return NULL;
		*number = snapshot->modules.count;
	}
	region->module_index = *number - 1;

	/* lld maps a small file's first page again for its data, so the nearest header counts. */
	struct snapshot_module *module = &snapshot->modules.items[region->module_index];
	if (module->header ? may_start && memory_read(memory, region->start, &(uint8_t){0}, 1)
			   : region->file_offset == 0)
		module->header = region;
	module->end = region->end;
	module->has_code |= region->executable;
	return module;
}

/* Servers copy their code onto huge pages, in place. The copy shows as memory of no file, but it is
 * still the code of the module whose header lies before it. */
static void reclaim_moved_code(struct symd_memory memory, const struct region *header,
			       struct region *region)
{
	bool is_anonymous = !region->path || strcmp(region->path, HUGE_PAGE_PATH) == 0;
	if (region->executable && is_anonymous &&
	    elf_locate_code(memory, header->start, region->start, &region->file_offset)) {
		region->path = header->path;
		region->inode = header->inode;
	}
}

/* False when memory ran out. */
static bool identify(struct snapshot_module *module, struct symd_memory memory)
{
	if (!module->has_code || !module->header)
		return true;
	int r = elf_identify_loaded(memory, module->header->start, &module->identity);
	module->has_identity = r == 0;
	/* JIT compilers map code from files too. */
	module->has_code = r != -ENOEXEC;
	return r != -ENOMEM;
}

int snapshot_list_modules(struct snapshot *snapshot, struct symd_memory memory,
			  struct symd_error *err)
{
	ARRAY_FOREACH(module, &snapshot->modules)
		elf_identity_clear(&module->identity);
	snapshot->modules.count = 0;

	SCOPED(int_map) latest = {0};
	const struct region *header = NULL;
	ARRAY_FOREACH(region, &snapshot->regions) {
		if (header)
			reclaim_moved_code(memory, header, region);
		if (!region->path)
			continue;
		const struct snapshot_module *module =
			assign_region(snapshot, &memory, &latest, region);
		if (!module)
			return fail_memory(err, "listing a process's files");
		header = module->header;
	}
	ARRAY_FOREACH(module, &snapshot->modules)
		if (!identify(module, memory))
			return fail_memory(err, "listing a process's files");
	return 0;
}
