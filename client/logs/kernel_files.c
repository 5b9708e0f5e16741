/* Finds the files of the kernel that a log speaks of: its image, and its modules. */
#include <fts.h>
#include <stdio.h>

#include "base/cursor.h"
#include "base/text.h"
#include "logs/expand.h"

#define IMAGE_PREFIX "vmlinux-"

void kernel_files_clear(struct kernel_files *files)
{
	symd_kernel_close(files->kernel);
	buffer_clear(&files->module_paths);
	*files = (struct kernel_files){0};
}

void kernel_files_set_release(struct filter *filter, struct bytes release)
{
	struct kernel_files *files = &filter->kernel;
	if (filter->options->release || release.size >= sizeof(files->release) ||
	    memchr(release.data, '/', release.size) ||
	    bytes_equal(release, bytes_of(files->release, strlen(files->release))))
		return;
	kernel_files_clear(files);
	memcpy(files->release, release.data, release.size);
}

/* Empty if nothing tells. */
static const char *release_of(const struct filter *filter)
{
	const struct filter_options *options = filter->options;
	const char *image = options->vmlinux ? basename(options->vmlinux) : "";
	if (options->release)
		return options->release;
	return starts_with(image, IMAGE_PREFIX) ? image + strlen(IMAGE_PREFIX)
						: filter->kernel.release;
}

/* Where ".ko" starts in the name of a module's file, which may be packed or a debug file. */
static const char *module_suffix(const char *path)
{
	const char *suffix = strstr(basename(path), ".ko");
	return suffix && (!suffix[3] || suffix[3] == '.') ? suffix : NULL;
}

/* The kernel spells a dash in a module's name as an underscore. Any other file may be the image. */
static bool is_file_of(const char *path, struct bytes name)
{
	const char *own = basename(path), *suffix = module_suffix(path);
	if (!suffix || (size_t)(suffix - own) != name.size)
		return !suffix && !name.size;
	for (size_t i = 0; i < name.size; i++)
		if ((own[i] == '-' ? '_' : own[i]) != name.data[i])
			return false;
	return true;
}

/* ---- Listing the modules ---- */

PRINTF(3) static void list_folder(struct buffer *paths, bool is_deep, const char *format, ...)
{
	SCOPED(buffer) folder = {0};
	va_list args;
	va_start(args, format);
	buffer_vprintf(&folder, format, args);
	va_end(args);

	FTS *walk = fts_open((char *[]){(char *)buffer_text(&folder), NULL},
			     FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!walk)
		return;
	for (FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D && entry->fts_level && !is_deep)
			fts_set(walk, entry, FTS_SKIP);
		else if (module_suffix(entry->fts_name))
			buffer_append_string(paths, entry->fts_path, entry->fts_pathlen);
	}
	fts_close(walk);
}

/* Those with debug information come first. */
static void list_modules(struct filter *filter, struct buffer *paths)
{
	const struct symd_options *search = filter->options->search;
	const char *release = release_of(filter), *image = filter->options->vmlinux;
	const char *root = search->sysroot ? search->sysroot : "";
	int image_dir_length = image ? (int)(basename(image) - image) : 0;
	for (const char *const *dir = search->debug_dirs; *dir; dir++)
		list_folder(paths, false, "%s", *dir);
	if (image)
		list_folder(paths, false, "%.*s.", image_dir_length, image);
	if (!*release)
		return;

	if (image)
		list_folder(paths, true, "%.*s../lib/modules/%s", image_dir_length, image, release);
	for (const char *const *dir = search->debug_dirs; *dir; dir++)
		list_folder(paths, true, "%s/lib/modules/%s", *dir, release);
	list_folder(paths, true, "%s/usr/lib/debug/lib/modules/%s", root, release);
	list_folder(paths, true, "%s/lib/modules/%s", root, release);
}

/* ---- Candidates ---- */

/* Counts `*index` down past the files that the user has named. */
static const char *find_named(const struct filter_options *options, struct bytes name,
			      size_t *index)
{
	if (!name.size && options->vmlinux && (*index)-- == 0)
		return options->vmlinux;
	for (const char *const *path = options->search->binaries; *path; path++)
		if (is_file_of(*path, name) && (*index)-- == 0)
			return *path;
	return NULL;
}

static const char *find_listed(struct filter *filter, struct bytes name, size_t *index)
{
	struct kernel_files *files = &filter->kernel;
	if (!files->has_listed_modules)
		list_modules(filter, &files->module_paths);
	files->has_listed_modules = true;
	for (struct cursor c = cursor_over(buffer_bytes(&files->module_paths), false);
	     cursor_left(&c);) {
		const char *path = cursor_string(&c);
		if (is_file_of(path, name) && (*index)-- == 0)
			return path;
	}
	return NULL;
}

/* Frames go by names, so the anchor's address does not matter. */
static struct symd_module *find_image(struct filter *filter)
{
	struct kernel_files *files = &filter->kernel;
	const struct symd_kernel_options options = {
		.size = sizeof(options), .release = release_of(filter), .anchor = "_text"};
	if (!files->has_sought_image && *options.release && !filter->options->vmlinux)
		symd_kernel_open(filter->symd, &options, &files->kernel, NULL);
	files->has_sought_image = true;
	return files->kernel ? files->kernel->vmlinux : NULL;
}

int kernel_files_candidate(struct filter *filter, struct bytes name, struct bytes hex_id,
			   size_t index, struct symd_module **ret)
{
	int r = filter_connect(filter);
	if (r < 0)
		return r;
	const char *path = find_named(filter->options, name, &index);
	if (!path && name.size)
		path = find_listed(filter, name, &index);
	if (!path && !name.size) {
		*ret = find_image(filter);
		return index == 0;
	}
	if (!path && (index || !hex_id.size))
		return 0;

	/* With no file, the build id may yet be known. */
	struct symd_mapped_file file;
	const struct symd_binary *binary;
	if (!name_file(filter, path ? bytes_of(path, strlen(path)) : name, hex_id, &file))
		return 0;
	if ((r = filter_locate(filter, &file, &binary)) < 0)
		return r;
	*ret = binary->module;
	return 1;
}
