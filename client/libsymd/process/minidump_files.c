/* A minidump's modules: finding them, and mapping them by their own segments. */
#include "libsymd/modules/locate.h"
#include "libsymd/process/process.h"
#include "libsymd/queries/space.h"
#include "snapshot/minidump.h"

#define MAX_FOLDERS 16

/* Crashpad knows a library only by its soname. `ret` ends with NULL. False when memory ran out. */
static bool list_folders(struct snapshot *snapshot, const char *ret[MAX_FOLDERS])
{
	static const struct {
		uint16_t machine;
		const char *name;
	} triplets[] = {
		{EM_X86_64, "x86_64-linux-gnu"},   {EM_386, "i386-linux-gnu"},
		{EM_AARCH64, "aarch64-linux-gnu"}, {EM_ARM, "arm-linux-gnueabihf"},
		{EM_RISCV, "riscv64-linux-gnu"},
	};
	static const char *const usual[] = {
		"/usr/lib64", "/usr/lib",       "/lib64",        "/lib",
		"/usr/lib32", "/usr/local/lib", "/system/lib64", "/system/lib",
	};
	struct arena *arena = &snapshot->arena;
	size_t count = 0;
	for (size_t i = 0; i < COUNT_OF(triplets); i++) {
		if (triplets[i].machine != snapshot->arch->machine)
			continue;
		ret[count++] = arena_printf(arena, "/usr/lib/%s", triplets[i].name);
		ret[count++] = arena_printf(arena, "/lib/%s", triplets[i].name);
	}
	for (size_t i = 0; i < COUNT_OF(usual); i++)
		ret[count++] = usual[i];

	const struct region *entry = snapshot_find_region(snapshot, snapshot->entry_addr);
	const char *program = entry && entry->path ? entry->path : "";
	int length = (int)(basename(program) - program);
	if (length) {
		ret[count++] = arena_printf(arena, "%.*s", length - 1, program);
		ret[count++] = arena_printf(arena, "%.*s../lib", length, program);
	}
	ret[count] = NULL;
	while (count && ret[count - 1])
		count--;
	return count == 0;
}

static int find_file(struct symd *symd, const struct snapshot_module *module,
		     struct loaded_file loaded, struct locate_result *ret, struct symd_error *err)
{
	loaded.identity = module->has_identity ? &module->identity : NULL;
	const struct locate_request request = {
		.file = {.path = module->path,
			 .build_id = module->identity.build_id.data,
			 .build_id_size = module->identity.build_id.size},
		.loaded = &loaded,
		.parts = module->is_unused ? 0 : SYMD_PART_UNWIND,
		.debug_parts = module->is_unused ? 0 : SYMD_PART_LINES,
	};
	/* Opening the vdso takes a run of the indexer every time, since it has no file. */
	bool is_wanted = !module->is_unused || strcmp(module->path, VDSO_PATH) != 0;
	int r = is_wanted ? locate(symd, &request, ret, err) : 0;
	if (r == 0 && is_wanted && !ret->has_file && !ret->problem.code)
		error_set(&ret->problem, ENOENT, "no file of it was found");
	return r;
}

/* Gives the module segments that count from its start, or else closes it. */
static int place(const struct snapshot_module *module, struct locate_result *found,
		 struct symd_result *result, struct symd_error *err)
{
	struct client_module *opened = client_module_of(found->module);
	const struct symd_segment *listed = NULL;
	size_t count = 0;
	int r = symd_list_segments(found->module, result, &listed, &count, err);
	if (r < 0 && r != -ENOENT && r != -ENODATA)
		return r;

	count = r < 0 ? 0 : count;
	struct symd_segment *segments = arena_array(&opened->strings, count + 1, sizeof(*segments));
	if (!segments)
		return fail_memory(err, "opening a module");
	for (size_t i = 0; i < count; i++)
		segments[i] = listed[i];
	if (minidump_place_module(module, segments, count)) {
		opened->index.segments = segments;
		opened->index.segment_count = count;
		return 0;
	}
	if (!found->problem.code)
		error_set(&found->problem, ESTALE,
			  "the minidump has no build id for it, and the file has another size");
	symd_module_close(MOVE(found->module));
	return 0;
}

static int map_module(struct symd_space *space, const struct snapshot_module *module,
		      struct backing *backing, struct symd_error *err)
{
	AUTO_FREE mapping_array mappings = {0};
	if (!minidump_map_module(module, (struct symd_mapping){.module = backing->own_module},
				 &mappings))
		return fail_memory(err, "listing a process's files");
	int r = 0;
	for (size_t i = 0; r == 0 && i < mappings.count; i++)
		r = space_map_backed(space, &mappings.items[i], backing, err);
	return r;
}

static int warn_of_module(struct snapshot *snapshot, const struct snapshot_module *module,
			  const struct locate_result *found, struct symd_error *err)
{
	if (module->is_unused || (found->module && module->has_identity))
		return 0;
	return snapshot_warn(snapshot, err, "%s: %s", module->path,
			     found->module ? "it has no build id, so only its size was checked"
					   : found->problem.message);
}

static int add_module(struct symd_space *space, struct snapshot *snapshot,
		      const struct snapshot_module *module, struct loaded_file loaded,
		      struct symd_result *result, struct symd_error *err)
{
	SCOPED(locate_result) found = {0};
	int r = find_file(space->symd, module, loaded, &found, err);
	if (r == 0 && module->is_unused && !found.has_file)
		symd_module_close(MOVE(found.module));
	if (r == 0 && found.module)
		r = place(module, &found, result, err);
	if (r < 0 || (r = warn_of_module(snapshot, module, &found, err)) < 0)
		return r;

	OWNED(backing) backing =
		backing_new(module->path, found.problem.code ? found.problem.message : NULL);
	if (!backing)
		return fail_memory(err, "listing a process's files");
	backing_adopt(backing, MOVE(found.module));
	return map_module(space, module, backing, err);
}

int map_minidump(struct symd_space *space, struct snapshot *snapshot, const char *executable,
		 struct symd_error *err)
{
	const char *folders[MAX_FOLDERS];
	struct symd_result *result = list_folders(snapshot, folders) ? symd_result_new() : NULL;
	int r = result ? 0 : fail_memory(err, "listing a process's files");
	ARRAY_FOREACH(region, &snapshot->regions) {
		struct symd_mapping mapping = minidump_map_region(region);
		if (r == 0 && !region->path)
			r = symd_space_map(space, &mapping, err);
	}
	ARRAY_FOREACH(module, &snapshot->modules) {
		struct loaded_file loaded = {
			.moved_to = module->start == snapshot->entry_addr ? executable : NULL,
			.folders = folders,
		};
		if (r == 0)
			r = add_module(space, snapshot, module, loaded, result, err);
	}
	symd_result_free(result);
	return r;
}
