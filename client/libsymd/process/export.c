#include "libsymd/process/process.h"

#include <sys/stat.h>

#include "libsymd/modules/locate.h"
#include "libsymd/queries/space.h"
#include "snapshot/core.h"

/* What lies behind `struct symd_snapshot`. */
struct client_snapshot {
	struct symd_snapshot api;
	struct snapshot *snapshot;
};

DEFINE_OWNED(symd_snapshot, symd_snapshot_free);

/* ---- The space ---- */

static bool is_newer_than_dump(const struct snapshot *snapshot, struct symd_module *module)
{
	struct stat st;
	if (fstat(snapshot->dump_fd, &st) < 0)
		return false;
	const struct symd_mapped_file file = {.size = sizeof(file),
					      .recorded_unix_ns = timespec_ns(st.st_mtim)};
	return symd_module_check(module, &file, NULL) == -ESTALE;
}

/* Why the file that was found may not be the one that was mapped; or NULL. */
static const char *reason_to_doubt(const struct snapshot *snapshot,
				   const struct snapshot_module *module, struct symd_module *found)
{
	if (elf_identity_has_id(&module->identity) || module->first->inode ||
	    strcmp(module->path, VDSO_PATH) == 0)
		return NULL;
	if (!module->has_identity || !module->identity.has_all_notes)
		return "its build id is not in the core, so the file is used unchecked";
	if (is_newer_than_dump(snapshot, found))
		return "it has no build id and is newer than the core, so it may be another build";
	return NULL;
}

static int warn_of_file(struct snapshot *snapshot, const struct snapshot_module *module,
			const struct locate_result *found, struct symd_error *err)
{
	const char *doubt =
		found->has_file ? reason_to_doubt(snapshot, module, found->module) : NULL;
	if (doubt)
		return snapshot_warn(snapshot, err, "%s: %s", found->path, doubt);

	bool lacks_headers = !module->has_identity && strcmp(module->path, VDSO_PATH) != 0;
	/* gdb's cores do not tell data from code, and few will miss a locale or a JIT's memfd. */
	if (!found->problem.code || (lacks_headers && snapshot->has_elf_headers))
		return 0;
	return snapshot_warn(snapshot, err, "%s: %s", found->path, found->problem.message);
}

static bool is_program(const struct snapshot *snapshot, const struct snapshot_module *module)
{
	const struct region *entry = snapshot_find_region(snapshot, snapshot->entry_addr);
	return entry && entry->path && strcmp(module->first->path, entry->path) == 0;
}

static int open_module(struct symd *symd, struct snapshot *snapshot,
		       const struct snapshot_origin *origin, const struct snapshot_module *module,
		       struct backing **ret, struct symd_error *err)
{
	const struct loaded_file loaded = {
		.identity = module->has_identity ? &module->identity : NULL,
		.memory = origin->live_pid ? memory_of_file(&origin->memory_fd)
					   : snapshot_memory(snapshot),
		.mapping = {module->first->start, module->first->end},
		.deleted = module->deleted,
		.has_own_mounts = origin->has_own_mounts,
		.other_path = module->other_path,
		.moved_to = is_program(snapshot, module) ? origin->executable : NULL,
	};
	const struct locate_request request = {
		.file = {.path = module->path,
			 .inode = module->first->inode,
			 .pid = origin->live_pid},
		.loaded = &loaded,
		.parts = SYMD_PART_UNWIND,
	};
	SCOPED(locate_result) found = {.path = module->path};
	bool is_file = *module->path != '[' || strcmp(module->path, VDSO_PATH) == 0;
	int r = module->has_code && is_file ? locate(symd, &request, &found, err) : 0;
	if (r < 0 || (r = warn_of_file(snapshot, module, &found, err)) < 0)
		return r;

	if (!(*ret = backing_new(found.path, found.problem.code ? found.problem.message : NULL)))
		return fail_memory(err, "listing a process's files");
	backing_adopt(*ret, MOVE(found.module));

	/* The file may be another copy than the one that was mapped, or only a debug file. */
	struct client_module *opened = client_module_of((*ret)->own_module);
	if (!opened || !module->has_identity)
		return 0;
	return module_set_segments(opened, buffer_bytes(&module->identity.layout), err);
}

static int map_region(struct symd_space *space, const struct region *region,
		      struct backing *const *backings, struct symd_error *err)
{
	struct symd_mapping mapping = {
		.start = region->start,
		.end = region->end,
		.file_offset = region->file_offset,
		.flags = region->executable ? 0 : SYMD_NOT_EXECUTABLE,
	};
	if (!region->path)
		return symd_space_map(space, &mapping, err);
	mapping.module = backings[region->module_index]->own_module;
	return space_map_backed(space, &mapping, backings[region->module_index], err);
}

static int map_regions(struct symd_space *space, struct snapshot *snapshot,
		       const struct snapshot_origin *origin, struct symd_error *err)
{
	int r = split_archives(space->symd, snapshot, origin, err);
	if (r < 0)
		return r;

	size_t count = snapshot->modules.count;
	AUTO_FREE struct backing **backings = calloc(count + 1, sizeof(struct backing *));
	if (!backings)
		return fail_memory(err, "listing a process's files");

	for (size_t i = 0; r == 0 && i < count; i++)
		r = open_module(space->symd, snapshot, origin, &snapshot->modules.items[i],
				&backings[i], err);
	for (size_t i = 0; r == 0 && i < snapshot->regions.count; i++)
		r = map_region(space, &snapshot->regions.items[i], backings, err);
	for (size_t i = 0; i < count; i++)
		backing_unref(backings[i]);
	return r;
}

int export_space(struct symd *symd, struct snapshot *snapshot, const struct snapshot_origin *origin,
		 struct symd_space **ret, struct symd_error *err)
{
	OWNED(symd_space) space = NULL;
	int r = symd_space_new(symd, snapshot->arch->machine, &space, err);
	if (r < 0)
		return r;
	r = snapshot->is_minidump ? map_minidump(space, snapshot, origin->executable, err)
				  : map_regions(space, snapshot, origin, err);
	if (r == 0)
		*ret = MOVE(space);
	return r;
}

/* ---- The snapshot ---- */

static bool export_threads(struct snapshot *snapshot, struct symd_snapshot *api)
{
	size_t count = snapshot->threads.count;
	struct symd_thread *threads = arena_array(&snapshot->arena, count, sizeof(*threads));
	struct symd_sample *samples = arena_array(&snapshot->arena, count, sizeof(*samples));
	if (!threads || !samples)
		return false;

	for (size_t i = 0; i < count; i++) {
		const struct snapshot_thread *thread = &snapshot->threads.items[i];
		threads[i] = (struct symd_thread){
			.tid = thread->tid, .crashed = thread->crashed, .name = thread->name};
		samples[i] = (struct symd_sample){
			.space = api->space,
			.registers = &thread->registers,
			.memory = snapshot_memory(snapshot),
		};
	}
	api->threads = threads;
	api->samples = samples;
	api->thread_count = count;
	return true;
}

/* gdb's cores do not tell data from code, so a file that shows no sign of being ELF is left out. */
static bool is_loaded_code(const struct snapshot *snapshot, const struct snapshot_module *module,
			   const struct symd_mapping *mapping)
{
	return module->has_code && mapping &&
	       (module->has_identity || mapping->module ||
		(mapping->problem && !snapshot->has_elf_headers));
}

static bool export_modules(struct snapshot *snapshot, struct symd_snapshot *api)
{
	struct symd_loaded_module *modules =
		arena_array(&snapshot->arena, snapshot->modules.count + 1, sizeof(*modules));
	if (!modules)
		return false;

	ARRAY_FOREACH(module, &snapshot->modules) {
		const struct symd_mapping *mapping = symd_space_find(api->space, module->start);
		if (!is_loaded_code(snapshot, module, mapping))
			continue;
		struct symd_loaded_module *loaded = &modules[api->module_count++];
		*loaded = (struct symd_loaded_module){
			.path = mapping->path ? mapping->path : module->path,
			.build_id = module->identity.build_id.data,
			.build_id_size = module->identity.build_id.size,
			.start = module->start,
			.end = module->end,
			.module = mapping->module,
			.problem = mapping->problem,
			.is_program = is_program(snapshot, module),
		};
		if (mapping->module)
			loaded->build_id =
				symd_module_build_id(mapping->module, &loaded->build_id_size);
	}
	api->modules = modules;
	return true;
}

int export_snapshot(struct symd *symd, struct snapshot *snapshot,
		    const struct snapshot_origin *origin, struct symd_snapshot **ret,
		    struct symd_error *err)
{
	struct client_snapshot *exported = calloc(1, sizeof(*exported));
	if (!exported) {
		snapshot_free(snapshot);
		return fail_memory(err, "listing a process's threads");
	}
	exported->snapshot = snapshot;
	exported->api = (struct symd_snapshot){
		.pid = snapshot->pid,
		.command = snapshot->command,
		.signal = snapshot->signal,
		.signal_code = snapshot->signal_code,
		.has_fault_addr = snapshot->has_fault_addr,
		.fault_addr = snapshot->fault_addr,
		.truncated = snapshot->truncated,
		.has_signal_code = snapshot->has_signal_code,
		.system = snapshot->system,
		.system_version = snapshot->system_version,
		.cpu_count = snapshot->cpu_count,
	};

	OWNED(symd_snapshot) api = &exported->api;
	int r = export_space(symd, snapshot, origin, &api->space, err);
	if (r < 0)
		return r;
	if (!export_threads(snapshot, api) || !export_modules(snapshot, api) ||
	    !array_push(&snapshot->warnings, NULL))
		return fail_memory(err, "listing a process's threads");
	api->warnings = snapshot->warnings.items;
	*ret = MOVE(api);
	return 0;
}

void symd_snapshot_free(struct symd_snapshot *api)
{
	if (!api)
		return;
	struct client_snapshot *exported = CONTAINER_OF(api, struct client_snapshot, api);
	symd_space_free(api->space);
	snapshot_free(exported->snapshot);
	free(exported);
}

/* ---- Of a core file or a minidump ---- */

static int place_program(struct snapshot *snapshot, const char *path, struct symd_error *err)
{
	AUTO_CLOSE int fd = open_regular(path);
	if (fd < 0)
		return fail(err, ENOEXEC, "cannot use %s: %s", path, file_problem(fd));
	return core_place_program(snapshot, fd, path, err);
}

int symd_snapshot_of_core(struct symd *symd, int fd, const struct symd_core_options *given,
			  struct symd_snapshot **ret, struct symd_error *err)
{
	struct symd_core_options options;
	OWNED(snapshot) snapshot = NULL;
	int r = options_copy(&options, sizeof(options), given, err);
	if (r < 0 || (r = dump_read(fd, &snapshot, err)) < 0)
		return r;
	if (options.executable && snapshot->lacks_paths &&
	    (r = place_program(snapshot, options.executable, err)) < 0)
		return r;

	const struct snapshot_origin origin = {.memory_fd = -1, .executable = options.executable};
	return export_snapshot(symd, MOVE(snapshot), &origin, ret, err);
}
