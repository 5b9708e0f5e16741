#include "daemon/cache/disk/aliases.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/debug_id.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"

#define FOLDER_PREFIX "alias-"

void alias_append_folder(struct buffer *out, const char *alias)
{
	uint8_t digest[HASH_WIDE_SIZE];
	hash_bytes_wide(bytes_of(alias, strlen(alias)), digest);
	buffer_append_text(out, FOLDER_PREFIX);
	text_append_hex(out, bytes_of(digest, sizeof(digest)));
	buffer_append_char(out, '/');
}

static const char *cached_folder(const struct config *config, owner_id owner, const char *alias,
				 struct buffer *out)
{
	out->size = 0;
	store_module_path(config, owner, (struct bytes){0}, out);
	alias_append_folder(out, alias);
	return buffer_text(out);
}

static const char *published_folder(const struct config *config, const char *alias,
				    struct buffer *out)
{
	out->size = 0;
	buffer_printf(out, "%s/v%d/", config->state_dir, PART_FORMAT);
	alias_append_folder(out, alias);
	return buffer_text(out);
}

/* Returns a descriptor of the folder, or -1. */
static int add_record(const char *path, struct bytes build_id)
{
	SCOPED(buffer) name = {0};
	store_append_id(&name, build_id);
	AUTO_CLOSE int folder =
		make_directories(path) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return -1;
	AUTO_CLOSE int fd =
		openat(folder, buffer_text(&name), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
	return fd < 0 ? -1 : MOVE_FD(folder);
}

void aliases_save(struct globals *globals, owner_id owner, const struct part *part)
{
	SCOPED(buffer) path = {0};
	for (struct cursor c = part_aliases(part); cursor_left(&c);) {
		AUTO_CLOSE int folder =
			add_record(cached_folder(globals->config, owner, cursor_string(&c), &path),
				   part->build_id);
		if (folder >= 0)
			futimens(folder, NULL);
	}
}

int aliases_publish(struct globals *globals, const struct part *part, struct symd_error *err)
{
	SCOPED(buffer) text = {0};
	for (struct cursor c = part_aliases(part); cursor_left(&c);) {
		const char *path = published_folder(globals->config, cursor_string(&c), &text);
		AUTO_CLOSE int folder = add_record(path, part->build_id);
		AUTO_CLOSE int parent =
			folder < 0 ? -1 : openat(folder, "..", O_RDONLY | O_CLOEXEC);
		if (parent < 0 || fsync(folder) < 0 || fsync(parent) < 0)
			return fail_errno(err, "cannot write to %s", path);
	}
	return 0;
}

/* It looks in every alias's folder, since the part that would name them may be damaged or gone. */
int aliases_remove(const char *path, struct bytes build_id, struct symd_error *err)
{
	DIR *folder = opendir(path);
	if (!folder)
		return errno == ENOENT ? 0 : fail_errno(err, "cannot read %s", path);
	int r = 0;
	for (struct dirent *entry; r == 0 && (entry = readdir(folder));) {
		if (!starts_with(entry->d_name, FOLDER_PREFIX))
			continue;
		SCOPED(buffer) record = {0};
		buffer_printf(&record, "%s/", entry->d_name);
		store_append_id(&record, build_id);
		if (unlinkat(dirfd(folder), buffer_text(&record), 0) == 0)
			unlinkat(dirfd(folder), entry->d_name, AT_REMOVEDIR);
		else if (errno != ENOENT && errno != ENOTDIR)
			r = fail_errno(err, "cannot delete %s%s", path, buffer_text(&record));
	}
	closedir(folder);
	return r;
}

bool alias_append_id_prefix(struct buffer *out, const char *alias)
{
	struct debug_id id;
	size_t skip = strlen(ALIAS_DEBUG_ID);
	if (!starts_with(alias, ALIAS_DEBUG_ID) ||
	    !debug_id_parse(bytes_of(alias + skip, strlen(alias + skip)), &id))
		return false;
	text_append_hex(out, debug_id_prefix(&id));
	return true;
}

/* Appends the names that start with `prefix`, less any suffix. The folder's own name may be the
 * first `skip` characters of each. */
static void list_folder(const char *path, const char *prefix, size_t skip, struct buffer *names)
{
	DIR *folder = opendir(path);
	if (!folder)
		return;
	for (struct dirent *entry; (entry = readdir(folder));) {
		if (entry->d_name[0] == '.' || !starts_with(entry->d_name, prefix + skip))
			continue;
		buffer_append(names, prefix, skip);
		buffer_append_string(names, entry->d_name, strcspn(entry->d_name, "."));
	}
	closedir(folder);
}

static void list_ids(const struct config *config, owner_id uid, const char *prefix,
		     struct buffer *names)
{
	SCOPED(buffer) path = {0};
	if (config->state_dir) {
		buffer_printf(&path, "%s/v%d", config->state_dir, PART_FORMAT);
		list_folder(buffer_text(&path), prefix, 0, names);
	}
	const owner_id owners[] = {SHARED_OWNER, uid};
	for (size_t i = 0; i < COUNT_OF(owners); i++) {
		path.size = 0;
		store_module_path(config, owners[i], (struct bytes){0}, &path);
		list_folder(buffer_text(&path), prefix, 0, names);
	}
	ARRAY_FOREACH(dir, &config->debug_dirs) {
		path.size = 0;
		buffer_printf(&path, "%s/.build-id/%.2s", *dir, prefix);
		list_folder(buffer_text(&path), prefix, 2, names);
	}
}

void aliases_list(struct globals *globals, owner_id uid, const char *alias, struct buffer *names)
{
	const struct config *config = globals->config;
	SCOPED(buffer) text = {0};
	if (alias_append_id_prefix(&text, alias)) {
		if (*buffer_text(&text))
			list_ids(config, uid, buffer_text(&text), names);
		return;
	}
	if (config->state_dir)
		list_folder(published_folder(config, alias, &text), "", 0, names);
	list_folder(cached_folder(config, SHARED_OWNER, alias, &text), "", 0, names);
	list_folder(cached_folder(config, uid, alias, &text), "", 0, names);
}
