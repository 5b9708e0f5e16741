#include "libsymd/modules/search.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/text.h"
#include "elf/notes.h"

void side_search_clear(struct side_search *search)
{
	arena_clear(&search->arena);
	int_map_clear(&search->tried);
	free(search->debug_files.items);
}

/* For "%.*s". `path` is absolute. */
#define DIRECTORY_OF(path) (int)(basename(path) - (path)-1), (path)

/* ---- Trying one place ---- */

static bool is_first_time(struct side_search *search, const void *key, size_t size)
{
	/* A .dwo file is offered for one unit, and units in several folders may share a name. */
	struct bytes unit = search->wanted->role == ROLE_DWO ? search->wanted->id : bytes_of("", 0);
	uint64_t hash = hash_bytes(key, size) ^ hash_bytes(unit.data, unit.size);
	uint64_t *tries = int_map_at(&search->tried, hash | 1);
	if (!tries)
		search->failure = fail_memory(search->err, "looking for side files");
	return tries && (*tries)++ == 0;
}

/* NULL if the file is worth offering. */
static const char *reason_to_skip(struct side_search *search, int fd)
{
	if (fd == -ENOENT || fd == -ENOTDIR)
		return "not found";
	struct file_identity identity;
	int r = fd < 0 ? fd : file_identify(fd, &identity);
	if (r < 0)
		return file_problem(r);

	/* A debug link often has the name of the file that holds it. But an object from
	 * -gsplit-dwarf=single is its own .dwo file. */
	if (search->wanted->role != ROLE_DWO &&
	    file_identity_equal(&identity, &search->module->identity))
		return "the module itself";
	struct elf_file elf;
	if (elf_read_header(memory_of_file(&fd), 0, &elf) < 0 &&
	    !(search->wanted->role == ROLE_DEBUG && is_breakpad_file_of(fd, search->wanted->id)))
		return "not an ELF file";
	return is_first_time(search, &identity, sizeof(identity)) ? NULL : "offered already";
}

static void try_path(struct side_search *search, const char *path)
{
	if (search->failure || (search->is_recheck && starts_with(path, SYSTEM_DEBUG_DIR "/")) ||
	    !is_first_time(search, path, strlen(path)))
		return;

	const struct wanted *wanted = search->wanted;
	AUTO_CLOSE int fd = open_regular(path);
	const char *problem = reason_to_skip(search, fd);
	if (search->log) {
		buffer_printf(search->log, "%s ", file_role_name(wanted->role));
		text_append_escaped(search->log, path);
		buffer_printf(search->log, ": %s\n", problem ? problem : "offered");
	}
	if (problem)
		return;

	search->found_count++;
	const char *copy = arena_string(&search->arena, path, strlen(path));
	if (!copy || (wanted->role == ROLE_DEBUG && !array_push(&search->debug_files, copy)))
		search->failure = fail_memory(search->err, "looking for side files");
	else
		search->failure =
			search->found(search->context, MOVE_FD(fd), wanted, copy, search->err);
}

PRINTF(2) static void try_place(struct side_search *search, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	va_start(args, format);
	int length = vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	if (length < PATH_MAX)
		try_path(search, path);
}

/* ---- The places ---- */

_Static_assert((int)SYMD_SIDE_DEBUG == ROLE_DEBUG && (int)SYMD_SIDE_DWP == ROLE_DWP,
	       "the same roles");

static void ask_caller(struct side_search *search)
{
	const struct symd_options *options = &search->module->symd->options;
	const struct symd_side_file wanted = {
		.role = (enum symd_side_role)search->wanted->role,
		.name = search->wanted->name,
		.id = search->wanted->id.data,
		.id_size = search->wanted->id.size,
	};
	const char *path;
	for (size_t i = 0; options->side_file &&
			   (path = options->side_file(options->side_file_context, &wanted, i));
	     i++) {
		const char *absolute = absolute_path(&search->arena, path);
		if (absolute)
			try_path(search, absolute);
	}
}

/* A file of the profiled system may lie under its root, or have been built on this one. */
static void try_absolute(struct side_search *search, const char *directory, const char *name)
{
	try_place(search, "%s%s%s", search->root, directory, name);
	try_place(search, "%s%s", directory, name);
}

void append_store_path(struct buffer *out, const char *dir, enum file_role role, struct bytes id)
{
	build_id_path(out, dir, id);
	if (role == ROLE_MODULE && !out->failed)
		out->size -= strlen(".debug");
}

static void try_build_id_trees(struct side_search *search)
{
	SCOPED(buffer) path = {0};
	for (const char **dir = search->debug_dirs; *dir && search->wanted->id.size > 1; dir++) {
		path.size = 0;
		append_store_path(&path, *dir, search->wanted->role, search->wanted->id);
		try_path(search, buffer_text(&path));
	}
}

static void try_debug_dirs(struct side_search *search, const char *name)
{
	for (const char **dir = search->debug_dirs; *dir; dir++)
		try_place(search, "%s/%s", *dir, name);
}

/* `path` as the profiled system knows it. */
static const char *within_root(const struct side_search *search, const char *path)
{
	size_t length = strlen(search->root);
	return starts_with(path, search->root) && path[length] == '/' ? path + length : path;
}

/* gdb's order, and then a debug directory that is just a folder of files. */
static void try_debug_link(struct side_search *search, const char *name)
{
	for (const char **own = search->module_paths; *own; own++) {
		try_place(search, "%.*s/%s", DIRECTORY_OF(*own), name);
		try_place(search, "%.*s/.debug/%s", DIRECTORY_OF(*own), name);
		const char *inner = within_root(search, *own);
		for (const char **dir = search->debug_dirs; *dir; dir++)
			try_place(search, "%s%.*s/%s", *dir, DIRECTORY_OF(inner), name);
	}
	try_debug_dirs(search, name);
}

/* Of a module that is known only by its build id. It may hold the debug information itself. */
static void find_lost_binary(struct side_search *search)
{
	const struct wanted *wanted = search->wanted;
	struct wanted binary = {
		.role = ROLE_MODULE, .id = search->module->build_id, .name = "", .directory = ""};
	search->wanted = &binary;
	try_build_id_trees(search);
	search->wanted = wanted;
}

static void find_breakpad_files(struct side_search *search)
{
	const struct symd *symd = search->module->symd;
	for (const char *const *path = symd->options.binaries; *path; path++) {
		AUTO_CLOSE int fd = open_regular(*path);
		if (fd >= 0 && is_breakpad_file_of(fd, search->wanted->id))
			try_path(search, *path);
	}
	struct debug_id id = debug_id_of(search->wanted->id);
	CLEANUP(globfree) glob_t found = {0};
	find_in_breakpad_stores(symd, &id, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		try_path(search, found.gl_pathv[i]);
}

static void find_debug_file(struct side_search *search)
{
	search->debug_file_sought = true;
	ask_caller(search);
	if (search->own_fd < 0)
		find_lost_binary(search);
	try_build_id_trees(search);
	if (*search->wanted->name)
		try_debug_link(search, search->wanted->name);
	/* Beside a binary, a debug file has all that a symbol file could add. */
	if (!search->is_recheck && !(search->own_fd >= 0 && search->debug_files.count))
		find_breakpad_files(search);
}

/* For a part that does not say that it wants it. */
static void find_own_debug_file(struct side_search *search)
{
	if (search->debug_file_sought)
		return;

	const struct wanted *wanted = search->wanted;
	SCOPED(buffer) link = {0};
	struct wanted debug_file = {
		.role = ROLE_DEBUG, .id = search->module->build_id, .name = "", .directory = ""};
	struct elf_file elf;
	if (search->own_fd >= 0 && elf_read_header(memory_of_file(&search->own_fd), 0, &elf) == 0)
		debug_file.name = elf_read_debug_link(&elf, &link).name;
	if (link.failed)
		search->failure = fail_memory(search->err, "looking for side files");
	search->wanted = &debug_file;
	struct buffer *log = MOVE(search->log);
	find_debug_file(search);
	search->log = log;
	search->wanted = wanted;
}

/* A part that wants a dwz or dwo file no longer wants its debug file, but cannot be built again
 * without it. */
static void find_debug_file_again(struct side_search *search)
{
	size_t found_count = search->found_count;
	find_own_debug_file(search);
	search->found_count = found_count;
}

/* `prefix` is "" or a directory with its last slash. A debug file is often reached by a link. */
static void try_beside_owners(struct side_search *search, const char *prefix, const char *name)
{
	ARRAY_FOREACH(file, &search->debug_files) {
		AUTO_FREE char *real = realpath(*file, NULL);
		if (real)
			try_place(search, "%.*s/%s%s", DIRECTORY_OF(real), prefix, name);
		try_place(search, "%.*s/%s%s", DIRECTORY_OF(*file), prefix, name);
	}
	for (const char **own = search->module_paths; *own; own++)
		try_place(search, "%.*s/%s%s", DIRECTORY_OF(*own), prefix, name);
}

static void find_dwz(struct side_search *search)
{
	const char *name = search->wanted->name;
	find_debug_file_again(search);
	ask_caller(search);
	try_build_id_trees(search);
	if (!*name)
		return;

	if (*name == '/')
		try_absolute(search, "", name);
	else
		try_beside_owners(search, "", name);
	/* A distribution's debug package, unpacked somewhere else. */
	if (starts_with(name, SYSTEM_DEBUG_DIR "/"))
		try_debug_dirs(search, name + sizeof(SYSTEM_DEBUG_DIR));
	try_beside_owners(search, "", basename(name));
	try_debug_dirs(search, basename(name));
}

static void try_working_directory(struct side_search *search, const char *prefix, const char *name)
{
	AUTO_FREE char *here = getcwd(NULL, 0);
	if (here)
		try_place(search, "%s/%s%s", here, prefix, name);
}

static void find_dwo(struct side_search *search)
{
	const char *name = search->wanted->name;
	if (!*name)
		return;
	char directory[PATH_MAX] = "";
	if (*name != '/' && *search->wanted->directory)
		snprintf(directory, sizeof(directory), "%s/", search->wanted->directory);

	find_debug_file_again(search);
	ask_caller(search);
	/* -fdebug-prefix-map can leave the compilation directory relative. */
	if (*name == '/' || *directory == '/')
		try_absolute(search, directory, name);
	else if (strcmp(directory, "./") != 0)
		try_beside_owners(search, directory, name);
	if (*name != '/') {
		try_beside_owners(search, "", name);
		try_debug_dirs(search, name);
		if (*directory != '/' && strcmp(directory, "./") != 0)
			try_working_directory(search, directory, name);
		try_working_directory(search, "", name);
	}
	try_beside_owners(search, "", basename(name));
	try_debug_dirs(search, basename(name));
}

static void find_dwp(struct side_search *search)
{
	find_debug_file_again(search);
	ask_caller(search);
	for (const char **own = search->module_paths; *own; own++) {
		try_place(search, "%s.dwp", *own);
		for (const char **dir = search->debug_dirs; *dir; dir++) {
			try_place(search, "%s%s.dwp", *dir, within_root(search, *own));
			try_place(search, "%s/%s.dwp", *dir, basename(*own));
		}
	}
	ARRAY_FOREACH(file, &search->debug_files)
		try_place(search, "%s.dwp", *file);
}

/* ---- Starting a search ---- */

/* A file that is named through another process's root has its side files there too. */
static const char *find_root(struct side_search *search)
{
	const struct client_module *module = search->module;
	int length = 0;
	if (module->path && sscanf(module->path, "/proc/%*[0-9]/root%n", &length) == 0 && length &&
	    module->path[length] == '/')
		return arena_string(&search->arena, module->path, (size_t)length);

	const char *sysroot = module->symd->options.sysroot ? module->symd->options.sysroot : "";
	size_t size = strlen(sysroot);
	while (size && sysroot[size - 1] == '/')
		size--;
	return arena_string(&search->arena, sysroot, size);
}

static bool list_debug_dirs(struct side_search *search)
{
	const char *const *given = search->module->symd->options.debug_dirs;
	size_t count = 0;
	while (given[count])
		count++;

	const char **dirs = arena_calloc(&search->arena, count + 3, sizeof(*dirs));
	if (!dirs)
		return false;
	memcpy(dirs, given, count * sizeof(*dirs));
	dirs[count] = arena_printf(&search->arena, "%s" SYSTEM_DEBUG_DIR, search->root);
	dirs[count + 1] = SYSTEM_DEBUG_DIR;
	search->debug_dirs = dirs;
	return dirs[count] != NULL;
}

static bool list_module_paths(struct side_search *search)
{
	const char *path = search->module->path;
	/* realpath() takes another process's root for our own. */
	AUTO_FREE char *real =
		path && !starts_with(search->root, "/proc/") ? realpath(path, NULL) : NULL;
	search->module_paths[0] = path;
	if (real)
		search->module_paths[1] = arena_string(&search->arena, real, strlen(real));
	return !real || search->module_paths[1];
}

static int start(struct side_search *search, struct symd_error *err)
{
	search->err = err;
	if (!search->root && !((search->root = find_root(search)) && list_debug_dirs(search) &&
			       list_module_paths(search)))
		return fail_memory(err, "looking for side files");
	return 0;
}

int side_search_recheck(struct side_search *search, struct symd_error *err)
{
	int r = start(search, err);
	if (r < 0)
		return r;
	search->is_recheck = true;
	find_own_debug_file(search);
	search->is_recheck = false;
	return search->failure;
}

int side_search_run(struct side_search *search, const struct wanted *wanted, struct symd_error *err)
{
	static void (*const finders[ROLE_COUNT])(struct side_search *) = {
		[ROLE_MODULE] = try_build_id_trees,
		[ROLE_DEBUG] = find_debug_file,
		[ROLE_DWZ] = find_dwz,
		[ROLE_DWO] = find_dwo,
		[ROLE_DWP] = find_dwp,
	};
	int r = start(search, err);
	if (r < 0)
		return r;

	search->wanted = wanted;
	if (wanted->role < ROLE_COUNT && finders[wanted->role])
		finders[wanted->role](search);
	return search->failure;
}
