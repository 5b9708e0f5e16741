/* Linux says only that a region maps a zip file. Which of its members takes a look at the file. */
#include "libsymd/modules/archive.h"
#include "libsymd/process/process.h"

/* Returns how many regions it has given a member's path, or -ENOMEM. */
static int rename_regions(const struct symd *symd, struct snapshot *snapshot, size_t module_index,
			  uint32_t live_pid)
{
	const struct snapshot_module *module = &snapshot->modules.items[module_index];
	const struct symd_mapped_file file = {
		.path = module->path, .inode = module->first->inode, .pid = live_pid};
	SCOPED(archive) archive = {0};
	if (!archive_list(symd, &file, &archive))
		return -ENOMEM;
	if (!archive.libraries.count)
		return 0;

	int count = 0;
	ARRAY_FOREACH(region, &snapshot->regions) {
		const struct archived_library *library =
			archive_find(&archive, region->file_offset);
		if (!library || !region->path || region->module_index != module_index)
			continue;
		if (!(region->path = arena_printf(&snapshot->arena, "%s", library->path)))
			return -ENOMEM;
		region->file_offset -= library->file_offset;
		count++;
	}
	return count;
}

static bool may_be_archive(const struct snapshot *snapshot, const struct snapshot_module *module)
{
	return !module->has_identity && !module->deleted && !snapshot->lacks_paths;
}

int split_archives(const struct symd *symd, struct snapshot *snapshot,
		   const struct snapshot_origin *origin, struct symd_error *err)
{
	AUTO_FREE bool *is_run = calloc(snapshot->modules.count + 1, sizeof(*is_run));
	if (!is_run)
		return fail_memory(err, "listing a process's files");
	ARRAY_FOREACH(region, &snapshot->regions)
		if (region->path && region->executable)
			is_run[region->module_index] = true;

	bool has_renamed = false;
	for (size_t i = 0; i < snapshot->modules.count; i++) {
		if (!is_run[i] || !may_be_archive(snapshot, &snapshot->modules.items[i]))
			continue;
		int r = rename_regions(symd, snapshot, i, origin->live_pid);
		if (r < 0)
			return fail_memory(err, "listing an archive's libraries");
		has_renamed |= r > 0;
	}
	struct symd_memory memory =
		origin->live_pid ? memory_of_file(&origin->memory_fd) : snapshot_memory(snapshot);
	return has_renamed ? snapshot_list_modules(snapshot, memory, err) : 0;
}
