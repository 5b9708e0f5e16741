#include "daemon/uploads/objects.h"

#include <fcntl.h>
#include <fts.h>

#include "base/io.h"
#include "base/text.h"

void objects_clear(struct objects *objects)
{
	helper_clear(&objects->fetcher);
	arena_clear(&objects->strings);
}

static int add_object(struct objects *objects, struct object object, object_array *out)
{
	object.key = arena_string(&objects->strings, object.key, strlen(object.key));
	return object.key && array_push(out, object) ? 0
						     : fail_memory(objects->err, "listing uploads");
}

/* ---- The bucket ---- */

/* Each command has the whole of --fetch-timeout. */
static int ask(struct objects *objects, struct packet command, const struct buffer *text,
	       struct buffer *ret_text)
{
	struct helper *fetcher = &objects->fetcher;
	if (text->failed)
		return fail_memory(objects->err, "naming an object");
	command.text = buffer_bytes(text);

	int r = fetcher->pid ? 0 : fetcher_start_uploads(fetcher, objects->globals, objects->err);
	fetcher->deadline_ms = monotonic_ms() + fetcher->timeout_ms;
	if (r == 0)
		r = fetcher_ask(fetcher, &command, ret_text, objects->err);
	if (r != -FETCH_OUTAGE && r != -FETCH_UNREADABLE)
		return r;
	helper_clear(fetcher);
	counter_add(objects->globals, COUNTER_BUCKET_FAILURES, 1);
	bool reads = command.type == PACKET_BROWSE || command.type == PACKET_GET;
	return fail_within(objects->err, -FETCH_OUTAGE, "cannot %s the bucket",
			   reads ? "read" : "write to");
}

/* `fd` may be -1. */
static int ask_about(struct objects *objects, enum packet_type type, const char *key, int fd)
{
	SCOPED(buffer) text = {0};
	buffer_printf(&text, UPLOADS_ROOT "%s", key);
	return ask(objects, (struct packet){.type = type, .fds = {fd}, .fd_count = fd >= 0}, &text,
		   NULL);
}

static int list_bucket(struct objects *objects, const char *prefix, const char *after, size_t limit,
		       object_array *out)
{
	SCOPED(buffer) text = {0};
	SCOPED(buffer) listing = {0};
	buffer_printf(&text, UPLOADS_ROOT "%s%c%s%s", prefix, '\0', *after ? UPLOADS_ROOT : "",
		      after);
	int r = ask(objects, (struct packet){.type = PACKET_BROWSE, .value = (int64_t)limit}, &text,
		    &listing);

	struct listed_object listed;
	for (struct cursor c = cursor_over(buffer_bytes(&listing), false);
	     r == 0 && cursor_left(&c) > sizeof(listed);) {
		memcpy(&listed, listing.data + listing.size - cursor_left(&c), sizeof(listed));
		cursor_skip(&c, sizeof(listed));
		const char *key = cursor_string(&c);
		struct object object = {.key = key + strnlen(key, strlen(UPLOADS_ROOT)),
					.size = listed.size,
					.time_s = listed.time_s,
					.version = listed.version};
		r = add_object(objects, object, out);
	}
	return r;
}

int objects_download(struct objects *objects, const char *key, int fd)
{
	return ask_about(objects, PACKET_GET, key, fd);
}

/* ---- The state directory ---- */

static const char *path_of(const struct globals *globals, const char *key, struct buffer *out)
{
	if (globals->config->state_dir)
		buffer_printf(out, "%s/" UPLOADS_ROOT "%s", globals->config->state_dir, key);
	return buffer_text(out);
}

/* The folder in which `key`, or all that starts with it, lies. */
static const char *folder_of(const struct globals *globals, const char *key, struct buffer *out)
{
	const char *path = path_of(globals, key, out), *slash = strrchr(path, '/');
	out->size = slash ? (size_t)(slash - path) : 0;
	return buffer_text(out);
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

static int add_file(struct objects *objects, const FTSENT *entry, const char *key,
		    object_array *out)
{
	struct stat st;
	if (stat(entry->fts_path, &st) < 0)
		return errno == ENOENT
			       ? 0
			       : fail_errno(objects->err, "cannot read %s", entry->fts_path);
	struct object object = {.key = key,
				.size = (uint64_t)st.st_size,
				.time_s = (uint64_t)st.st_mtime,
				.version = file_stamp(&st) + st.st_ino};
	return S_ISREG(st.st_mode) ? add_object(objects, object, out) : 0;
}

static int list_folder(struct objects *objects, const char *prefix, const char *after, size_t limit,
		       object_array *out)
{
	SCOPED(buffer) root = {0};
	SCOPED(buffer) folder = {0};
	if (!objects->globals->config->state_dir)
		return 0;
	path_of(objects->globals, "", &root);
	char *roots[] = {(char *)folder_of(objects->globals, prefix, &folder), NULL};
	FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT,
			     compare_names);
	if (!walk || root.failed)
		return fail_memory(objects->err, "listing uploads");

	int r = 0;
	size_t end = out->count + limit;
	for (FTSENT *entry; r == 0 && out->count < end && (entry = fts_read(walk));) {
		const char *key = entry->fts_path + root.size;
		if (entry->fts_errno && entry->fts_errno != ENOENT)
			r = fail(objects->err, EIO, "cannot read %s: %s", entry->fts_path,
				 strerrordesc_np(entry->fts_errno));
		else if (entry->fts_info == FTS_D && strncmp(key, after, strlen(key)) < 0)
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP &&
			 starts_with(key, prefix) && strcmp(key, after) > 0)
			r = add_file(objects, entry, key, out);
	}
	fts_close(walk);
	return r;
}

static int put_in_folder(struct objects *objects, const char *key, struct draft *draft)
{
	SCOPED(buffer) path = {0};
	SCOPED(buffer) name = {0};
	const char *folder = folder_of(objects->globals, key, &name);
	AUTO_CLOSE int fd = make_directories(folder) < 0
				    ? -1
				    : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0 || fsync(draft->write_fd) < 0 ||
	    rename(buffer_text(&draft->path), path_of(objects->globals, key, &path)) < 0)
		return fail_errno(objects->err, "cannot write to %s", folder);
	buffer_clear(&draft->path);
	return store_sync_folders(fd) < 0 ? fail_errno(objects->err, "cannot write to %s", folder)
					  : 0;
}

static int delete_file(struct objects *objects, const char *key)
{
	SCOPED(buffer) path = {0};
	SCOPED(buffer) name = {0};
	const char *folder = folder_of(objects->globals, key, &name);
	AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0 && unlink(path_of(objects->globals, key, &path)) == 0 && fsync(fd) == 0)
		return 0;
	return errno == ENOENT ? 0 : fail_errno(objects->err, "cannot delete from %s", folder);
}

int objects_open(struct objects *objects, const char *key)
{
	SCOPED(buffer) path = {0};
	int fd = open_regular(path_of(objects->globals, key, &path));
	return fd >= 0 ? fd
		       : fail(objects->err, -fd, "cannot open %s: %s", buffer_text(&path),
			      file_problem(fd));
}

/* ---- Either ---- */

int objects_list(struct objects *objects, const char *prefix, const char *after, size_t limit,
		 object_array *out)
{
	return (objects->globals->config->bucket ? list_bucket : list_folder)(objects, prefix,
									      after, limit, out);
}

int objects_open_draft(struct globals *globals, struct draft *draft, struct symd_error *err)
{
	SCOPED(buffer) path = {0};
	if (!globals->config->bucket && !globals->config->state_dir)
		return fail(err, EIO, "the daemon has neither a bucket nor a state directory");
	const char *folder = globals->config->bucket
				     ? store_root_path(globals, STORE_DRAFT_DIR, &path)
				     : path_of(globals, UPLOADS_DRAFT_DIR, &path);
	if (draft_open_in(folder, draft) == 0)
		return 0;
	/* Some codes would put the blame on the request. */
	int code = errno == ENOSPC || is_shortage(-errno) ? errno : EIO;
	return fail(err, code, "cannot write to %s: %s", folder, strerrordesc_np(errno));
}

int objects_put(struct objects *objects, const char *key, struct draft *draft)
{
	if (objects->globals->config->bucket)
		return ask_about(objects, PACKET_PUT, key, draft->read_fd);
	int r = put_in_folder(objects, key, draft);
	return r == -EACCES || r == -EPERM || r == -ENOENT
		       ? fail_within(objects->err, -EIO, "the state directory")
		       : r;
}

int objects_put_bytes(struct objects *objects, const char *key, struct bytes contents)
{
	struct globals *globals = objects->globals;
	SCOPED(draft) draft = DRAFT_NONE;
	int r = globals->config->bucket ? draft_open(globals, true, &draft, objects->err)
					: objects_open_draft(globals, &draft, objects->err);
	if (r == 0 && write_all(draft.write_fd, contents.data, contents.size) < 0)
		return fail_errno(objects->err, "cannot write %s", key);
	return r < 0 ? r : objects_put(objects, key, &draft);
}

int objects_delete(struct objects *objects, const char *key)
{
	return objects->globals->config->bucket ? ask_about(objects, PACKET_DELETE, key, -1)
						: delete_file(objects, key);
}
