#include "daemon/uploads/copies.h"

#include <endian.h>
#include <inttypes.h>

#include "base/cursor.h"
#include "base/io.h"
#include "daemon/uploads/changes.h"

#define LISTING_NAME "uploads"
#define BLOCK_BYTES (64 * KIB)

void upload_view_clear(struct upload_view *view)
{
	objects_clear(&view->objects);
}

uint64_t uploads_digest(const upload_array *uploads)
{
	uint64_t sum = 0;
	ARRAY_FOREACH(upload, uploads)
		sum += hash_bytes(upload->object.key, strlen(upload->object.key));
	return sum;
}

/* ---- The folder ---- */

const char *copies_path(const struct upload_view *view, struct bytes build_id, const char *name,
			struct buffer *out)
{
	store_module_path(view->objects.globals->config, owner_of_tenant(view->tenant), build_id,
			  out);
	buffer_printf(out, "/%s", name);
	return buffer_text(out);
}

void copies_delete(const struct upload_view *view, struct bytes build_id)
{
	SCOPED(buffer) path = {0};
	store_remove_folder(copies_path(view, build_id, "", &path), NULL);
}

static bool save_draft(const struct upload_view *view, struct bytes build_id, const char *name,
		       struct draft *draft)
{
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) path = {0};
	if (make_directories(copies_path(view, build_id, "", &folder)) < 0 ||
	    rename(buffer_text(&draft->path), copies_path(view, build_id, name, &path)) < 0)
		return false;
	buffer_clear(&draft->path);
	return true;
}

void copies_write(const struct upload_view *view, struct bytes build_id, const char *name,
		  struct bytes contents)
{
	SCOPED(draft) draft = DRAFT_NONE;
	SCOPED(buffer) folder = {0};
	uint64_t checksum = hash_bytes(contents.data, contents.size);
	store_root_path(view->objects.globals, STORE_DRAFT_DIR, &folder);
	if (draft_open_in(buffer_text(&folder), &draft) == 0 &&
	    write_all(draft.write_fd, contents.data, contents.size) == 0 &&
	    write_all(draft.write_fd, &checksum, sizeof(checksum)) == 0)
		save_draft(view, build_id, name, &draft);
}

void copies_read(const struct upload_view *view, struct bytes build_id, const char *name,
		 struct buffer *out)
{
	SCOPED(buffer) path = {0};
	AUTO_CLOSE int fd = open_regular(copies_path(view, build_id, name, &path));
	off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
	if (size < (off_t)sizeof(uint64_t) || !buffer_reserve(out, (size_t)size) ||
	    pread(fd, out->data, (size_t)size, 0) != size)
		return;
	size_t length = (size_t)size - sizeof(uint64_t);
	out->size = hash_bytes(out->data, length) == load_u64(out->data + length) ? length : 0;
}

static int lock_folder(struct upload_view *view, struct bytes build_id, int *ret_fd)
{
	struct globals *globals = view->objects.globals;
	return store_lock_downloads(globals, owner_of_tenant(view->tenant), build_id,
				    monotonic_ms() + globals->config->fetch_timeout_ms, ret_fd,
				    view->objects.err);
}

/* ---- The listing ---- */

static void write_listing(struct upload_view *view, struct bytes build_id, uint64_t stamp,
			  const upload_array *uploads)
{
	SCOPED(buffer) record = {0};
	buffer_append(&record, &(uint64_t){htole64(stamp)}, sizeof(uint64_t));
	ARRAY_FOREACH(upload, uploads) {
		buffer_append(&record, &(uint64_t){htole64(upload->object.size)}, sizeof(uint64_t));
		buffer_append_string(&record, upload->object.key, strlen(upload->object.key));
	}
	if (!record.failed)
		copies_write(view, build_id, LISTING_NAME, buffer_bytes(&record));
}

/* `out` is empty if there is none. */
static int read_listing(struct upload_view *view, struct bytes build_id, uint64_t *ret_stamp,
			upload_array *out)
{
	SCOPED(buffer) record = {0};
	copies_read(view, build_id, LISTING_NAME, &record);
	const char *copy = arena_string(&view->objects.strings, record.data, record.size);
	struct cursor c = cursor_over(bytes_of(copy, copy ? record.size : 0), false);
	*ret_stamp = cursor_u64(&c);
	out->count = 0;

	int r = copy ? 0 : fail_memory(view->objects.err, "listing uploads");
	while (r == 0 && cursor_left(&c) > sizeof(uint64_t)) {
		struct object object = {.size = cursor_u64(&c)};
		object.key = cursor_string(&c);
		r = catalog_parse(&view->objects, object, out);
	}
	return r;
}

/* A module without uploads gets no folder, but an entry among the backoffs. */
static uint64_t miss_key(const struct upload_view *view, struct bytes build_id, uint64_t stamp)
{
	const uint64_t facts[] = {owner_of_tenant(view->tenant),
				  hash_bytes(build_id.data, build_id.size), stamp};
	return hash_bytes(facts, sizeof(facts));
}

int copies_recall(struct upload_view *view, struct bytes build_id, upload_array *out)
{
	struct globals *globals = view->objects.globals;
	uint64_t stamp = changes_stamp(globals->changes, view->tenant, build_id), listed_stamp;
	int r = read_listing(view, build_id, &listed_stamp, out);
	if (r < 0)
		return r;
	r = changes_check(globals->changes, view->objects.err);
	if (out->count)
		return listed_stamp == stamp || r < 0;
	if (r < 0)
		return r;
	return !changes_are_overdue(globals->changes) &&
	       backoff_check(&globals->backoffs, miss_key(view, build_id, stamp), NULL) < 0;
}

static int list_module(struct upload_view *view, struct bytes build_id, upload_array *out)
{
	AUTO_FREE upload_array all = {0};
	int r = catalog_find(&view->objects, view->tenant, build_id, &all);
	if (r == 0 && *view->tenant)
		r = catalog_find(&view->objects, COMMON_TENANT, build_id, &all);
	out->count = 0;
	ARRAY_FOREACH(upload, &all)
		if (!upload_is_side_file(upload) && !array_push(out, *upload))
			return fail_memory(view->objects.err, "listing uploads");
	return r;
}

int copies_list(struct upload_view *view, struct bytes build_id, upload_array *out)
{
	/* The jobs for a module's parts all come here at once, and the first lists for them all. */
	AUTO_CLOSE int lock = -1;
	int r = lock_folder(view, build_id, &lock);
	if (r < 0 || (r = copies_recall(view, build_id, out)) != 0)
		return MIN(r, 0);

	struct globals *globals = view->objects.globals;
	uint64_t old_digest = uploads_digest(out);
	uint64_t stamp = changes_stamp(globals->changes, view->tenant, build_id);
	if ((r = list_module(view, build_id, out)) < 0)
		return r;
	if (!out->count || uploads_digest(out) != old_digest)
		copies_delete(view, build_id);
	if (out->count)
		write_listing(view, build_id, stamp, out);
	else
		backoff_start(&globals->backoffs, miss_key(view, build_id, stamp),
			      &(struct symd_error){.code = ENOENT},
			      globals->config->miss_memory_ms);
	return 0;
}

void copies_confirm(struct upload_view *view, struct bytes build_id, uint64_t digest)
{
	AUTO_FREE upload_array listed = {0};
	uint64_t stamp;
	if (read_listing(view, build_id, &stamp, &listed) < 0 || uploads_digest(&listed) != digest)
		copies_delete(view, build_id);
}

/* ---- Files ---- */

static int check_contents(int fd, const struct upload *upload, struct symd_error *err)
{
	OWNED(hasher) hasher = hasher_new();
	if (!hasher)
		return fail_memory(err, "checking a file");
	uint8_t block[BLOCK_BYTES];
	ssize_t size;
	for (off_t offset = 0; (size = pread(fd, block, sizeof(block), offset)) > 0; offset += size)
		hasher_add(hasher, block, (size_t)size);
	if (size == 0 && hasher_digest(hasher) == upload->hash)
		return 0;
	return fail(err, EIO, "the bucket's copy of the %s file is damaged; upload it again",
		    file_kind_name(upload->kind));
}

/* A copy is synced, since nothing checks it later. */
static int download(struct upload_view *view, const struct upload *upload, const char *name)
{
	struct objects *objects = &view->objects;
	struct globals *globals = objects->globals;
	SCOPED(draft) draft = DRAFT_NONE;
	int r = objects_open_draft(globals, &draft, objects->err);
	if (r < 0 || (r = objects_download(objects, upload->object.key, draft.write_fd)) < 0 ||
	    (r = check_contents(draft.read_fd, upload, objects->err)) < 0)
		return r;
	if (fsync(draft.write_fd) == 0 && save_draft(view, upload->id, name, &draft))
		globals->cache_bytes += upload->object.size;
	return MOVE_FD(draft.read_fd);
}

int copies_open(struct upload_view *view, const struct upload *upload)
{
	struct globals *globals = view->objects.globals;
	if (!globals->config->bucket)
		return objects_open(&view->objects, upload->object.key);

	char name[sizeof("upload-") + 16];
	snprintf(name, sizeof(name), "upload-%016" PRIx64, upload->hash);
	SCOPED(buffer) path = {0};
	int fd = open_regular(copies_path(view, upload->id, name, &path));
	if (fd >= 0)
		return fd;

	AUTO_CLOSE int lock = -1;
	uint64_t stamp = globals->changes ? changes_stamp(globals->changes, view->tenant,
							  upload_is_side_file(upload) ? SIDE_FILES
										      : upload->id)
					  : 0;
	uint64_t key = miss_key(view, upload->id, upload->hash + stamp);
	int r = lock_folder(view, upload->id, &lock);
	if (r < 0 || (fd = open_regular(buffer_text(&path))) >= 0)
		return r < 0 ? r : fd;
	if ((r = backoff_check(&globals->backoffs, key, view->objects.err)) < 0)
		return r;
	fd = download(view, upload, name);
	if (fd == -EIO)
		backoff_start(&globals->backoffs, key, view->objects.err,
			      globals->config->outage_memory_ms);
	return fd;
}
