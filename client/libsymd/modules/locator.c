/* The binaries that a recording, a profile or a log names. Each is located when first needed. */
#include <sys/stat.h>

#include "base/hash.h"
#include "libsymd/modules/archive.h"
#include "libsymd/modules/locate.h"

#define ALL_FLAGS (SYMD_LOCATE_SAME_KERNEL | SYMD_LOCATE_IF_CHANGED)

struct locator_entry {
	struct symd_binary binary;
	struct symd_mapped_file file;
	const char *local_path; /* its path under the sysroot */
	struct stat seen;       /* what lay there before the last search */
	struct archive archive;
	bool archive_is_listed;
};

struct symd_locator {
	struct symd *symd;
	struct symd_locator_options options;
	struct arena arena;
	ARRAY(struct locator_entry *) entries;
	struct int_map numbers; /* by the hash of what is known of a file */
};

DEFINE_OWNED(symd_locator, symd_locator_free);

int symd_locator_new(struct symd *symd, const struct symd_locator_options *given,
		     struct symd_locator **ret, struct symd_error *err)
{
	OWNED(symd_locator) locator = calloc(1, sizeof(*locator));
	if (!locator)
		return fail_memory(err, "making a locator");
	locator->symd = symd;

	struct symd_locator_options *options = &locator->options;
	int r = options_copy(options, sizeof(*options), given, err);
	if (r < 0 || (r = module_parts_of(options->parts, &options->parts, err)) < 0)
		return r;
	if (options->perf_cache_dir &&
	    !(options->perf_cache_dir = absolute_path(&locator->arena, options->perf_cache_dir)))
		return fail_errno(err, "cannot take the path of perf's cache");
	*ret = MOVE(locator);
	return 0;
}

void symd_locator_free(struct symd_locator *locator)
{
	if (!locator)
		return;
	ARRAY_FOREACH(entry, &locator->entries) {
		symd_module_close((*entry)->binary.module);
		archive_clear(&(*entry)->archive);
	}
	free(locator->entries.items);
	int_map_clear(&locator->numbers);
	arena_clear(&locator->arena);
	free(locator);
}

const char *locator_perf_cache_dir(const struct symd_locator *locator)
{
	return locator->options.perf_cache_dir;
}

static bool add_entry(struct symd_locator *locator, struct symd_mapped_file file)
{
	struct arena *arena = &locator->arena;
	const char *sysroot = *file.path == '/' ? locator->symd->options.sysroot : NULL;
	const char *local_path = arena_printf(arena, "%s%s", sysroot ? sysroot : "", file.path);
	struct locator_entry *entry = arena_calloc(arena, 1, sizeof(*entry));
	file.path = arena_string(arena, file.path, strlen(file.path));
	file.build_id = arena_string(arena, file.build_id, file.build_id_size);
	if (!entry || !local_path || !file.path || !file.build_id ||
	    !array_push(&locator->entries, entry))
		return false;

	entry->file = file;
	entry->local_path = local_path;
	entry->binary = (struct symd_binary){
		.path = file.path,
		.build_id = file.build_id,
		.build_id_size = file.build_id_size,
		.number = (uint32_t)locator->entries.count,
	};
	return true;
}

int symd_locator_add(struct symd_locator *locator, const struct symd_mapped_file *given,
		     const struct symd_binary **ret, struct symd_error *err)
{
	struct symd_mapped_file file;
	int r = mapped_file_copy(&file, given, err);
	if (r < 0)
		return r;

	const uint64_t facts[] = {hash_bytes(file.path, strlen(file.path)),
				  hash_bytes(file.build_id, file.build_id_size), file.inode,
				  file.inode_generation, file.recorded_unix_ns};
	uint64_t *number = int_map_at(&locator->numbers, hash_bytes(facts, sizeof(facts)) | 1);
	if (!number || (!*number && !add_entry(locator, file)))
		return fail_memory(err, "listing the mapped files");
	if (!*number)
		*number = locator->entries.count;
	*ret = symd_locator_binary(locator, (uint32_t)*number);
	return 0;
}

int symd_locator_add_mapping(struct symd_locator *locator, const struct symd_mapped_file *file,
			     uint64_t *file_offset, const struct symd_binary **ret,
			     struct symd_error *err)
{
	int r = symd_locator_add(locator, file, ret, err);
	if (r < 0 || (*ret)->build_id_size || *file_offset == 0)
		return r;

	struct locator_entry *entry = locator->entries.items[(*ret)->number - 1];
	if (!entry->archive_is_listed &&
	    !archive_list(locator->symd, &entry->file, &entry->archive))
		return fail_memory(err, "listing an archive's libraries");
	entry->archive_is_listed = true;

	const struct archived_library *library = archive_find(&entry->archive, *file_offset);
	if (!library)
		return 0;
	struct symd_mapped_file member = entry->file;
	member.size = sizeof(member);
	member.path = library->path;
	*file_offset -= library->file_offset;
	return symd_locator_add(locator, &member, ret, err);
}

const struct symd_binary *symd_locator_binary(const struct symd_locator *locator, uint32_t number)
{
	if (number == 0 || number > locator->entries.count)
		return NULL;
	return &locator->entries.items[number - 1]->binary;
}

/* Closes a module that was opened by its build id, unless the daemon has a part of it. */
static int drop_if_unknown(struct locate_result *located, struct symd_error *err)
{
	uint64_t size;
	int r = module_symbols_size(client_module_of(located->module), &size, err);
	if (r == 0 && !size)
		symd_module_close(MOVE(located->module));
	return r;
}

static int find_binary(struct symd_locator *locator, struct locator_entry *entry, uint32_t flags,
		       struct symd_error *err)
{
	const struct locate_request request = {
		.file = entry->file,
		.perf_cache_dir = locator->options.perf_cache_dir,
		.debug_parts = locator->options.parts,
		.same_kernel = flags & SYMD_LOCATE_SAME_KERNEL,
	};
	SCOPED(locate_result) located = {0};
	int r = locate(locator->symd, &request, &located, err);
	if (r == 0 && located.module && !located.has_file)
		r = drop_if_unknown(&located, err);
	if (r < 0)
		return r;

	struct symd_binary *binary = &entry->binary;
	binary->module = MOVE(located.module);
	if (binary->module)
		return 0;
	if (!located.problem.code)
		error_set(&located.problem, ENOENT, "no file for %s", binary->path);
	binary->problem_code = located.problem.code;
	binary->problem = arena_printf(&locator->arena, "%s", located.problem.message);
	if (!binary->problem)
		return fail_memory(err, "opening a module");
	if (locator->options.on_problem)
		locator->options.on_problem(locator->options.context, binary);
	return 0;
}

static struct stat look_at_path(const struct locator_entry *entry)
{
	struct stat st;
	return stat(entry->local_path, &st) == 0 ? st : (struct stat){0};
}

static bool has_changed(const struct locator_entry *entry)
{
	struct stat now = look_at_path(entry);
	return now.st_ino != entry->seen.st_ino ||
	       memcmp(&now.st_ctim, &entry->seen.st_ctim, sizeof(now.st_ctim)) != 0;
}

int symd_locator_find(struct symd_locator *locator, const struct symd_binary *binary,
		      uint32_t flags, struct symd_error *err)
{
	if (flags & ~(uint32_t)ALL_FLAGS)
		return fail(err, EINVAL, "unknown locate flags in %#x", flags);
	if (!binary || symd_locator_binary(locator, binary->number) != binary)
		return fail(err, EINVAL, "the binary is not one of this locator's");

	struct locator_entry *entry = locator->entries.items[binary->number - 1];
	bool is_stale =
		flags & SYMD_LOCATE_IF_CHANGED && !binary->build_id_size && has_changed(entry);
	if ((binary->module || binary->problem) && !is_stale)
		return 0;

	symd_module_close(MOVE(entry->binary.module));
	entry->binary.problem = NULL;
	entry->binary.problem_code = 0;
	entry->seen = look_at_path(entry);
	return find_binary(locator, entry, flags, err);
}
