#include "cli/binaries.h"

#include <elf.h>
#include <link.h>
#include <linux/fs.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/text.h"

/* perf has room for only so much of a build id, and used to pad a shorter one with zeros. */
#define PERF_BUILD_ID_SIZE 20

/* The search for one binary. A failure of the daemon sticks. */
struct hunt {
	struct binaries *binaries;
	struct binary *binary;
	struct buffer path;
	struct symd_error problem; /* the most telling so far */
	int failure;
	struct symd_error *err;
};

static void hunt_clear(struct hunt *hunt)
{
	buffer_clear(&hunt->path);
}

void binaries_clear(struct binaries *binaries)
{
	arena_clear(&binaries->arena);
	free(binaries->all.items);
	int_map_clear(&binaries->by_name);
}

struct binary *binaries_get(struct binaries *binaries, const struct binary_name *name)
{
	const uint64_t facts[] = {hash_bytes(name->path, strlen(name->path)),
				  hash_bytes(name->build_id.data, name->build_id.size), name->inode,
				  name->inode_generation};
	uint64_t *number = int_map_at(&binaries->by_name, hash_bytes(facts, sizeof(facts)) | 1);
	if (!number || *number)
		return number ? binaries->all.items[*number - 1] : NULL;

	struct arena *arena = &binaries->arena;
	struct binary *binary = arena_calloc(arena, 1, sizeof(*binary));
	const char *path = arena_string(arena, name->path, strlen(name->path));
	const char *id = arena_string(arena, name->build_id.data, name->build_id.size);
	if (!binary || !path || !id || !array_push(&binaries->all, binary))
		return NULL;

	binary->name = *name;
	binary->name.path = path;
	binary->name.build_id.data = (const uint8_t *)id;
	*number = binary->number = (uint32_t)binaries->all.count;
	return binary;
}

static bool is_over(const struct hunt *hunt)
{
	return hunt->failure || hunt->binary->module;
}

static void note_problem(struct hunt *hunt, const struct symd_error *problem)
{
	static const int of_daemon[] = {ECONNREFUSED, ECONNRESET, EHOSTDOWN,
					ETIMEDOUT,    EPROTO,     ENOMEM};
	for (size_t i = 0; i < COUNT_OF(of_daemon); i++)
		if (problem->code == of_daemon[i])
			hunt->failure = fail(hunt->err, problem->code, "%s", problem->message);
	if (!hunt->problem.code || (hunt->problem.code == ENOENT && problem->code != ENOENT))
		hunt->problem = *problem;
}

static bool is_same_build(struct bytes recorded, struct bytes found)
{
	if (recorded.size != PERF_BUILD_ID_SIZE)
		return bytes_equal(recorded, found);
	uint8_t fitted[PERF_BUILD_ID_SIZE] = {0};
	memcpy(fitted, found.data, MIN(found.size, sizeof(fitted)));
	return memcmp(fitted, recorded.data, sizeof(fitted)) == 0;
}

/* Takes `module`, and keeps it if it is the one. */
static int check_build(struct hunt *hunt, struct symd_module *module, struct symd_error *err)
{
	struct bytes recorded = hunt->binary->name.build_id, found;
	found.data = symd_module_build_id(module, &found.size);
	if (!recorded.size || is_same_build(recorded, found)) {
		hunt->binary->module = module;
		return 0;
	}

	SCOPED(buffer) ids = {0};
	text_append_hex(&ids, found);
	buffer_append_text(&ids, ", not ");
	text_append_hex(&ids, recorded);
	symd_module_close(module);
	return fail(err, ESTALE, "%s was replaced: its build id is %s", buffer_text(&hunt->path),
		    buffer_text(&ids));
}

bool has_changed_since(const struct stat *st, struct timespec time)
{
	struct timespec changed = st->st_mtim;
	return time.tv_sec && (changed.tv_sec != time.tv_sec ? changed.tv_sec > time.tv_sec
							     : changed.tv_nsec > time.tv_nsec);
}

/* Devices are not compared: overlay file systems and btrfs show perf and stat() different ones. */
static int check_inode(const struct hunt *hunt, const char *path, struct symd_error *err)
{
	const struct binary_name *name = &hunt->binary->name;
	const struct binaries *binaries = hunt->binaries;
	if (name->build_id.size || !name->inode || binaries->trusts_files)
		return 0;

	struct stat st;
	AUTO_CLOSE int fd = open_regular(path);
	if (fd < 0 || fstat(fd, &st) < 0)
		return 0;
	long generation = 0;
	bool reused = name->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
		      (uint32_t)generation != (uint32_t)name->inode_generation;
	if (st.st_ino != name->inode || reused || has_changed_since(&st, binaries->recorded_by))
		return fail(err, ESTALE, "%s was replaced since the recording (--force uses it)",
			    path);
	return 0;
}

PRINTF(2) static void try_file(struct hunt *hunt, const char *format, ...)
{
	if (is_over(hunt))
		return;
	va_list args;
	va_start(args, format);
	hunt->path.size = 0;
	buffer_vprintf(&hunt->path, format, args);
	va_end(args);

	const char *path = buffer_text(&hunt->path);
	struct symd_module *module;
	struct symd_error problem;
	if (check_inode(hunt, path, &problem) < 0 ||
	    symd_module_open(hunt->binaries->cli->symd, path, 0, &module, &problem) < 0 ||
	    check_build(hunt, module, &problem) < 0)
		note_problem(hunt, &problem);
}

/* With a build id to tell them apart, their names do not matter. */
static void try_given_files(struct hunt *hunt)
{
	const struct binary_name *name = &hunt->binary->name;
	ARRAY_FOREACH(path, &hunt->binaries->cli->binaries) {
		struct symd_error before = hunt->problem;
		bool same_name = strcmp(basename(*path), basename(name->path)) == 0;
		if (same_name || name->build_id.size)
			try_file(hunt, "%s", *path);
		if (!same_name)
			hunt->problem = before;
	}
}

static void try_recorded_path(struct hunt *hunt)
{
	const struct binary_name *name = &hunt->binary->name;
	const char *sysroot = hunt->binaries->cli->options.sysroot;
	if (!*name->path || *name->path == '[')
		return;
	try_file(hunt, "%s%s", sysroot && *name->path == '/' ? sysroot : "", name->path);
	if (name->pid && !sysroot && *name->path == '/')
		try_file(hunt, "/proc/%u/root%s", name->pid, name->path);
	if (sysroot && name->build_id.size)
		try_file(hunt, "%s", name->path);
}

void append_perf_cache_entry(const struct binaries *binaries, struct bytes build_id,
			     struct buffer *out)
{
	const char *dir =
		binaries->build_id_dir ? binaries->build_id_dir : getenv("PERF_BUILDID_DIR");
	if (dir)
		buffer_append_text(out, dir);
	else
		buffer_printf(out, "%s/.debug", getenv("HOME") ? getenv("HOME") : "");
	buffer_printf(out, "/.build-id/%02x/", build_id.data[0]);
	text_append_hex(out, bytes_of(build_id.data + 1, build_id.size - 1));
}

static void try_perf_cache(struct hunt *hunt)
{
	SCOPED(buffer) entry = {0};
	append_perf_cache_entry(hunt->binaries, hunt->binary->name.build_id, &entry);
	try_file(hunt, "%s/elf", buffer_text(&entry));
	try_file(hunt, "%s/vdso", buffer_text(&entry));
}

/* perf's cache, and so an archive from another machine, may have the debug file too. */
static void offer_cached_debug_file(const struct hunt *hunt)
{
	SCOPED(buffer) path = {0};
	append_perf_cache_entry(hunt->binaries, hunt->binary->name.build_id, &path);
	buffer_append_text(&path, "/debug");
	struct symd_module *module;
	if (symd_module_open(hunt->binaries->cli->symd, buffer_text(&path),
			     hunt->binaries->needs_lines ? SYMD_PART_LINES : 0, &module, NULL) == 0)
		symd_module_close(module);
}

/* The section headers end its image. */
static void try_own_vdso(struct hunt *hunt)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the auxiliary vector holds integers.
	const ElfW(Ehdr) *vdso = (const void *)getauxval(AT_SYSINFO_EHDR);
	AUTO_CLOSE int fd = vdso && !is_over(hunt) ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	if (fd < 0 || write_all(fd, vdso, vdso->e_shoff + vdso->e_shnum * sizeof(ElfW(Shdr))) < 0)
		return;

	hunt->path.size = 0;
	buffer_append_text(&hunt->path, "the kernel's vdso");
	struct symd_module *module;
	struct symd_error problem;
	if (symd_module_open_fd(hunt->binaries->cli->symd, fd, NULL, 0, &module, &problem) < 0 ||
	    check_build(hunt, module, &problem) < 0)
		note_problem(hunt, &problem);
}

static void try_daemon(struct hunt *hunt)
{
	if (is_over(hunt))
		return;
	struct bytes id = hunt->binary->name.build_id;
	OWNED(symd_result) result = symd_result_new();
	struct symd_module *module = NULL;
	const struct symd_module_info *info = NULL;
	struct symd_error problem = {ENOMEM, "out of memory opening a module"};
	if (!result ||
	    symd_module_open_build_id(hunt->binaries->cli->symd, id.data, id.size, &module,
				      &problem) < 0 ||
	    symd_module_describe(module, 0, result, &info, &problem) < 0)
		note_problem(hunt, &problem);
	if (info && info->parts[0])
		hunt->binary->module = module;
	else
		symd_module_close(module);
}

int binary_open(struct binaries *binaries, struct binary *binary, struct symd_error *err)
{
	int r = binary->tried ? 0 : cli_connect(binaries->cli, err);
	if (r < 0 || binary->tried)
		return r;

	SCOPED(hunt) hunt = {binaries, binary, .err = err};
	bool has_id = binary->name.build_id.size > 0;
	if (has_id)
		offer_cached_debug_file(&hunt);
	try_given_files(&hunt);
	try_recorded_path(&hunt);
	if (strcmp(binary->name.path, "[vdso]") == 0 && (has_id || binaries->same_kernel))
		try_own_vdso(&hunt);
	if (has_id) {
		try_perf_cache(&hunt);
		try_daemon(&hunt);
	}
	if (hunt.failure)
		return hunt.failure;

	binary->tried = true;
	if (binary->module)
		return 0;
	binary->problem =
		hunt.problem.code
			? arena_printf(&binaries->arena, "%s", hunt.problem.message)
			: arena_printf(&binaries->arena, "no file for %s", binary->name.path);
	return binary->problem ? 0 : fail_memory(err, "opening a module");
}

static bool has_changed(struct binary *binary)
{
	struct stat now = {0}, before = binary->opened;
	if (binary->name.build_id.size)
		return false;
	stat(binary->name.path, &now);
	binary->opened = now;
	return now.st_ino != before.st_ino ||
	       memcmp(&now.st_ctim, &before.st_ctim, sizeof(now.st_ctim)) != 0;
}

int binaries_open_current(struct binaries *binaries, const struct binary_name *name,
			  struct binary **ret, struct symd_error *err)
{
	struct binary *binary = *ret = binaries_get(binaries, name);
	if (!binary)
		return fail_memory(err, "opening a module");
	if (!has_changed(binary) && binary->tried)
		return 0;

	symd_module_close(MOVE(binary->module));
	binary->problem = NULL;
	binary->tried = false;
	int r = binary_open(binaries, binary, err);
	if (r == 0 && binary->problem)
		cli_warn(binaries->cli, "%s", binary->problem);
	return r;
}
