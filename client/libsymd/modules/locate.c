#include "libsymd/modules/locate.h"

#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/text.h"
#include "index/alias.h"
#include "libsymd/modules/archive.h"
#include "libsymd/modules/inode.h"
#include "libsymd/modules/perf_cache.h"
#include "libsymd/modules/search.h"

/* perf has room for only so much of a build id, and used to pad a shorter one with zeros. */
#define PERF_BUILD_ID_SIZE 20
#define MAX_VDSO_SIZE MIB

/* How much it says that a place does not hold the file. */
enum likelihood {
	LIKELY_PLACE,   /* its problem is reported, in preference to a missing file */
	FALLBACK_PLACE, /* its problem is reported if there is no other */
	UNLIKELY_PLACE, /* its problem is never reported */
};

/* The search for one file. */
struct file_search {
	struct symd *symd;
	const struct locate_request *request;
	const struct loaded_file *loaded;
	struct bytes build_id;    /* from the request, or else from the process's memory */
	struct bytes go_build_id; /* from the process's memory */
	bool met_other_format;    /* a file in a likely place is not ELF */
	struct locate_result *located;
	int failure; /* it sticks */
	struct symd_error *err;
};

void locate_result_clear(struct locate_result *located)
{
	symd_module_close(located->module);
}

int mapped_file_copy(struct symd_mapped_file *to, const struct symd_mapped_file *from,
		     struct symd_error *err)
{
	int r = options_copy(to, sizeof(*to), from, err);
	if (!to->path)
		to->path = "";
	if (!to->build_id)
		to->build_id_size = 0;
	return r;
}

/* ---- Telling the right file from a wrong one ---- */

static bool is_same_build(struct bytes recorded, struct bytes found)
{
	if (recorded.size != PERF_BUILD_ID_SIZE || !found.size)
		return bytes_equal(recorded, found);
	uint8_t fitted[PERF_BUILD_ID_SIZE] = {0};
	memcpy(fitted, found.data, MIN(found.size, sizeof(fitted)));
	return memcmp(fitted, recorded.data, sizeof(fitted)) == 0;
}

static const char *spell_build_id(struct bytes build_id, struct buffer *text)
{
	text_append_hex(text, build_id);
	return build_id.size ? buffer_text(text) : "none";
}

static int check_build_id(struct bytes recorded, struct bytes found, const char *name,
			  struct symd_error *problem)
{
	if (is_same_build(recorded, found))
		return 0;
	SCOPED(buffer) recorded_text = {0};
	SCOPED(buffer) found_text = {0};
	return fail(problem, ESTALE,
		    "%s was replaced (build id mismatch): its build id is %s, not %s", name,
		    spell_build_id(found, &found_text), spell_build_id(recorded, &recorded_text));
}

/* A member's inode is that of its archive. */
static bool is_same_inode(const struct symd_mapped_file *file, int fd, const char *path)
{
	AUTO_CLOSE int outer = strchr(path, '!') ? open_file_or_archive(path) : -1;
	return mapped_file_has_inode(file, outer >= 0 ? outer : fd);
}

static int check_recorded_file(const struct symd_mapped_file *file, int fd, const char *path,
			       struct symd_error *problem)
{
	if (file->build_id_size || is_same_inode(file, fd, path))
		return 0;
	return fail(problem, ESTALE, "%s was replaced since the recording began", path);
}

static int check_go_build_id(struct bytes mapped, struct bytes found, const char *path,
			     struct symd_error *problem)
{
	if (bytes_equal(mapped, found))
		return 0;
	return fail(problem, ESTALE, "%s was replaced: it has another Go build id", path);
}

/* With no build id to go by, the segments and the inode are the next best evidence. */
static int check_loaded_file(struct file_search *s, int fd, const char *path,
			     struct symd_error *problem)
{
	SCOPED(elf_identity) found = {0};
	int r = elf_identify_file(fd, &found);
	if (r == -ENOMEM)
		return fail_memory(problem, "looking for a mapped file");
	if (r < 0) {
		s->met_other_format = true;
		return fail(problem, ENOEXEC, "%s is not a whole ELF file", path);
	}

	const struct elf_identity *mapped = s->loaded->identity;
	if (s->go_build_id.size && (found.go_build_id.size || !s->build_id.size))
		return check_go_build_id(s->go_build_id, buffer_bytes(&found.go_build_id), path,
					 problem);
	if (s->build_id.size || (mapped && mapped->has_all_notes && found.build_id.size))
		return check_build_id(s->build_id, buffer_bytes(&found.build_id), path, problem);

	const struct symd_mapped_file *file = &s->request->file;
	bool same_layout =
		!mapped || bytes_equal(buffer_bytes(&mapped->layout), buffer_bytes(&found.layout));
	bool same_file = file->inode ? is_same_inode(file, fd, path) : !s->loaded->deleted;
	if (same_layout && same_file)
		return 0;
	return fail(problem, ESTALE, "the file is not the one that the process had mapped");
}

int symd_module_check(struct symd_module *handle, const struct symd_mapped_file *given,
		      struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct symd_mapped_file file;
	int r = mapped_file_copy(&file, given, err);
	if (r < 0)
		return r;
	if (file.build_id_size)
		return check_build_id(bytes_of(file.build_id, file.build_id_size), module->build_id,
				      module_name(module), err);

	AUTO_CLOSE int fd = module_open_file(module);
	return fd < 0 ? 0 : check_recorded_file(&file, fd, module_name(module), err);
}

/* ---- Trying one place ---- */

static bool is_over(const struct file_search *s)
{
	return s->failure || s->located->module;
}

/* The text of a path, which is empty if memory ran out. That ends the search. */
static const char *path_text(struct file_search *s, struct buffer *path)
{
	const char *text = buffer_text(path);
	if (path->failed)
		s->failure = fail_memory(s->err, "looking for a mapped file");
	return text;
}

static bool is_fatal(int code)
{
	return code == ECONNREFUSED || code == ECONNRESET || code == EHOSTDOWN ||
	       code == ETIMEDOUT || code == EPROTO || code == ENOMEM;
}

static void note_problem(struct file_search *s, enum likelihood likelihood,
			 const struct symd_error *problem)
{
	struct locate_result *located = s->located;
	if (is_fatal(problem->code))
		s->failure = fail(s->err, problem->code, "%s", problem->message);

	bool says_more = likelihood == LIKELY_PLACE && located->problem.code == ENOENT &&
			 problem->code != ENOENT;
	if (likelihood != UNLIKELY_PLACE && (!located->problem.code || says_more))
		located->problem = *problem;
}

/* Takes `given`, and keeps it unless it is another build. */
static int keep_module(struct file_search *s, struct symd_module *given, const char *name,
		       struct symd_error *problem)
{
	OWNED(symd_module) module = given;
	struct bytes found = client_module_of(module)->build_id;
	if (s->request->file.build_id_size && check_build_id(s->build_id, found, name, problem) < 0)
		return -ESTALE;
	s->located->module = MOVE(module);
	return 0;
}

/* A process's files are held open, so that they outlast it. A recording can name more files than
 * there are descriptors. */
static int open_checked(struct file_search *s, const char *path, const char *name,
			struct symd_error *problem)
{
	AUTO_CLOSE int fd = open_file_or_member(path);
	if (fd < 0)
		return fail(problem, -fd, "cannot open %s: %s", path, file_or_member_problem(fd));
	int r = s->loaded ? check_loaded_file(s, fd, path, problem)
			  : check_recorded_file(&s->request->file, fd, path, problem);
	if (r < 0)
		return r;

	struct symd_module *module;
	r = s->loaded ? symd_module_open_fd(s->symd, fd, name, s->request->parts, &module, problem)
		      : symd_module_open(s->symd, path, s->request->parts, &module, problem);
	return r < 0 ? r : keep_module(s, module, path, problem);
}

/* `name` is what the module is called, and where its side files are sought; NULL for its path. */
PRINTF(4)
static void try_file(struct file_search *s, enum likelihood likelihood, const char *name,
		     const char *format, ...)
{
	if (is_over(s))
		return;
	SCOPED(buffer) text = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);

	const char *path = path_text(s, &text);
	struct symd_error problem;
	if (!s->failure && open_checked(s, path, name ? name : path, &problem) < 0)
		note_problem(s, likelihood, &problem);
}

/* ---- The places ---- */

static bool has_id(const struct file_search *s)
{
	return s->build_id.size || s->go_build_id.size;
}

/* Whether `path` ends in ".sym", after the name of `module` unless that is NULL. */
static bool is_symbol_file_of(const char *path, const char *module)
{
	const char *name = basename(path), *suffix = strrchr(name, '.');
	if (!suffix || strcmp(suffix, ".sym") != 0)
		return false;
	return !module || bytes_equal(bytes_of(name, (size_t)(suffix - name)),
				      bytes_of(basename(module), strlen(basename(module))));
}

/* With a build id to tell them apart, their names do not matter. A symbol file is then offered as a
 * debug file is, so that the binary comes first. */
static void try_named_binaries(struct file_search *s)
{
	for (const char *const *path = s->symd->options.binaries; *path; path++) {
		bool same_name = strcmp(basename(*path), basename(s->request->file.path)) == 0;
		const char *member = archive_member_within(*path, s->request->file.path);
		if (member)
			try_file(s, LIKELY_PLACE, NULL, "%s%s", *path, member);
		else if (!has_id(s) && is_symbol_file_of(*path, s->request->file.path))
			try_file(s, FALLBACK_PLACE, NULL, "%s", *path);
		else if (same_name || (has_id(s) && !is_symbol_file_of(*path, NULL)))
			try_file(s, same_name ? LIKELY_PLACE : UNLIKELY_PLACE, NULL, "%s", *path);
	}
}

/* A deleted file is reached only through map_files, which takes privileges; or, if it is the
 * program's own, through exe. */
static void try_live_process(struct file_search *s, const char *path)
{
	const struct loaded_file *loaded = s->loaded;
	uint32_t pid = s->request->file.pid;
	SCOPED(buffer) text = {0};
	if (loaded->has_own_mounts)
		buffer_printf(&text, "/proc/%u/root", pid);
	buffer_append_text(&text, path);

	const char *theirs = path_text(s, &text);
	try_file(s, LIKELY_PLACE, NULL, "%s", theirs);
	if (loaded->has_own_mounts)
		try_file(s, FALLBACK_PLACE, NULL, "%s", path);
	try_file(s, FALLBACK_PLACE, theirs, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid,
		 loaded->mapping.start, loaded->mapping.end);
	try_file(s, FALLBACK_PLACE, theirs, "/proc/%u/exe", pid);
}

static void try_path(struct file_search *s, const char *path)
{
	const char *sysroot = *path == '/' ? s->symd->options.sysroot : NULL;
	uint32_t pid = s->request->file.pid;
	if (!*path || *path == '[')
		return;

	if (sysroot)
		try_file(s, LIKELY_PLACE, NULL, "%s%s", sysroot, path);
	if (s->loaded && pid) {
		try_live_process(s, path);
	} else if (!sysroot) {
		try_file(s, LIKELY_PLACE, NULL, "%s", path);
		if (pid && *path == '/')
			try_file(s, FALLBACK_PLACE, NULL, "/proc/%u/root%s", pid, path);
	} else if (has_id(s)) {
		try_file(s, FALLBACK_PLACE, NULL, "%s", path);
	}
}

static void try_folders(struct file_search *s, const char *name)
{
	const char *sysroot = s->symd->options.sysroot;
	for (const char *const *folder = s->loaded->folders; *folder; folder++) {
		if (sysroot)
			try_file(s, UNLIKELY_PLACE, NULL, "%s%s/%s", sysroot, *folder, name);
		try_file(s, UNLIKELY_PLACE, NULL, "%s/%s", *folder, name);
	}
	if (!is_over(s) && !s->located->problem.code)
		error_set(&s->located->problem, ENOENT, "no library folder has this build of it");
}

static void try_paths(struct file_search *s)
{
	const struct loaded_file *loaded = s->loaded;
	if (loaded && loaded->moved_to) {
		try_file(s, LIKELY_PLACE, NULL, "%s", loaded->moved_to);
		return;
	}
	const char *path = s->request->file.path;
	bool uses_folders = loaded && loaded->folders && has_id(s) && *path != '[';
	if (!uses_folders || strchr(path, '/'))
		try_path(s, path);
	if (uses_folders)
		try_folders(s, basename(path));
	if (is_over(s) || !loaded || !loaded->other_path)
		return;
	try_path(s, loaded->other_path);
	if (s->located->module)
		s->located->path = loaded->other_path;
}

/* The kernel's library has no file, but all of it is in memory. */
static int open_vdso(struct file_search *s, const void *image, size_t size,
		     struct symd_error *problem)
{
	AUTO_CLOSE int fd = memfd_create("vdso", MFD_CLOEXEC);
	if (fd < 0 || write_all(fd, image, size) < 0)
		return fail_errno(problem, "cannot copy the vdso");
	struct symd_module *module;
	int r = symd_module_open_fd(s->symd, fd, NULL, s->request->parts, &module, problem);
	return r < 0 ? r : keep_module(s, module, "the kernel's vdso", problem);
}

static int open_loaded_vdso(struct file_search *s, struct symd_error *problem)
{
	struct symd_range mapping = s->loaded->mapping;
	size_t size = MIN(mapping.end - mapping.start, MAX_VDSO_SIZE);
	AUTO_FREE uint8_t *image = malloc(size);
	if (!image)
		return fail_memory(problem, "copying the vdso");
	if (!memory_read(&s->loaded->memory, mapping.start, image, size))
		return fail(problem, ENODATA, "its memory cannot be read");
	return open_vdso(s, image, size, problem);
}

/* The section headers end its image. */
static int open_own_vdso(struct file_search *s, struct symd_error *problem)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds integers.
	const void *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	struct elf_file elf;
	if (!image || !(s->build_id.size || s->request->same_kernel) ||
	    elf_read_header(memory_of_bytes(bytes_of(image, sizeof(Elf64_Ehdr))), 0, &elf) < 0)
		return 0;
	return open_vdso(s, image, elf.header.e_shoff + elf.section_count * elf_section_size(&elf),
			 problem);
}

static void try_vdso(struct file_search *s)
{
	struct symd_error problem;
	if (is_over(s) || strcmp(s->request->file.path, VDSO_PATH) != 0)
		return;
	bool is_loaded = s->loaded && !s->request->file.build_id_size;
	if ((is_loaded ? open_loaded_vdso(s, &problem) : open_own_vdso(s, &problem)) < 0)
		note_problem(s, LIKELY_PLACE, &problem);
}

static void try_debug_dirs(struct file_search *s)
{
	SCOPED(buffer) path = {0};
	for (const char *const *dir = s->symd->options.debug_dirs; *dir; dir++) {
		path.size = 0;
		append_store_path(&path, *dir, ROLE_MODULE, s->build_id);
		try_file(s, UNLIKELY_PLACE, NULL, "%s", path_text(s, &path));
	}
}

static void try_perf_cache(struct file_search *s, const char *name)
{
	SCOPED(buffer) path = {0};
	append_perf_cache_path(&path, s->request->perf_cache_dir, s->build_id, name);
	try_file(s, FALLBACK_PLACE, NULL, "%s", path_text(s, &path));
}

/* perf's cache, and so an archive from another machine, may have the debug file too. */
static void load_cached_debug_file(struct file_search *s)
{
	SCOPED(buffer) text = {0};
	append_perf_cache_path(&text, s->request->perf_cache_dir, s->build_id, "debug");
	const char *path = path_text(s, &text);
	OWNED(symd_module) module = NULL;
	struct symd_error problem;
	if (symd_module_open(s->symd, path, s->request->debug_parts, &module, &problem) < 0)
		note_problem(s, UNLIKELY_PLACE, &problem);
}

/* An older daemon knows no aliases, which is no failure. */
static int open_by_go_build_id(struct file_search *s)
{
	struct symd_error problem;
	if (module_open_alias(s->symd, ALIAS_GO, s->go_build_id, &s->located->module, &problem) < 0)
		note_problem(s, UNLIKELY_PLACE, &problem);
	return s->failure;
}

int locate(struct symd *symd, const struct locate_request *request, struct locate_result *ret,
	   struct symd_error *err)
{
	const struct symd_mapped_file *file = &request->file;
	*ret = (struct locate_result){.path = file->path};
	struct file_search s = {
		.symd = symd,
		.request = request,
		.loaded = request->loaded,
		.build_id = bytes_of(file->build_id, file->build_id_size),
		.located = ret,
		.err = err,
	};
	const struct elf_identity *mapped = s.loaded ? s.loaded->identity : NULL;
	if (mapped) {
		s.build_id = buffer_bytes(&mapped->build_id);
		s.go_build_id = buffer_bytes(&mapped->go_build_id);
	}

	bool uses_stores = s.build_id.size && !(symd->options.flags & SYMD_NO_SIDE_FILES);
	if (uses_stores)
		load_cached_debug_file(&s);
	try_named_binaries(&s);
	try_paths(&s);
	try_vdso(&s);
	if (uses_stores) {
		try_debug_dirs(&s);
		try_perf_cache(&s, "elf");
		try_perf_cache(&s, "vdso");
	}
	if (s.failure)
		return s.failure;

	/* Nothing says that a file without headers in memory was ELF. */
	ret->has_file = ret->module != NULL;
	if (ret->has_file || (!mapped && s.met_other_format))
		ret->problem.code = 0;
	if (!ret->has_file && !s.build_id.size && s.go_build_id.size)
		return open_by_go_build_id(&s);
	if (ret->has_file || !s.build_id.size || s.build_id.size > BUILD_ID_MAX_SIZE)
		return 0;
	return symd_module_open_build_id(symd, s.build_id.data, s.build_id.size, &ret->module, err);
}
