/* Publishing to the bucket and withdrawing from it. Each change is read back. */
#include <sys/mman.h>

#include "base/text.h"
#include "daemon/cache/bucket.h"
#include "daemon/cache/bucket_objects.h"
#include "daemon/cache/disk/aliases.h"
#include "daemon/cache/disk/published.h"

struct bucket_edit {
	struct globals *globals;
	struct bytes build_id;
	struct helper fetcher;
	struct buffer listed; /* keys, each with its NUL */
	struct buffer kept;   /* likewise, of the parts that are being published */
	struct symd_error *err;
};

static void bucket_edit_clear(struct bucket_edit *edit)
{
	helper_clear(&edit->fetcher);
	buffer_clear(&edit->listed);
	buffer_clear(&edit->kept);
}

/* Adds the module's objects to `listed`, and returns their number. */
static int list_module(struct bucket_edit *edit, const char *area)
{
	int count = 0;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		SCOPED(buffer) folder = {0};
		SCOPED(buffer) names = {0};
		bucket_append_folder(&folder, area, edit->build_id, kind);
		int r = bucket_ask(&edit->fetcher, PACKET_LIST, &folder, -1, &names, edit->err);
		if (r < 0)
			return r;
		for (struct cursor at = cursor_over(buffer_bytes(&names), false);
		     cursor_left(&at);) {
			const char *name = cursor_string(&at);
			if (!bucket_parse_name(name, kind, &(struct part_header){0}))
				continue;
			buffer_printf(&edit->listed, "%s%s%c", buffer_text(&folder), name, '\0');
			count++;
		}
	}
	return edit->listed.failed ? fail_memory(edit->err, "listing the bucket") : count;
}

/* Lists anew, and returns the number of published objects. */
static int list_objects(struct bucket_edit *edit, bool with_cache)
{
	buffer_clear(&edit->listed);
	int r = with_cache ? list_module(edit, BUCKET_CACHE) : 0;
	return r < 0 ? r : list_module(edit, BUCKET_PUBLISHED);
}

/* Gives NULL if the object is not a part. */
static int download(struct bucket_edit *edit, struct buffer *key, struct part **ret)
{
	AUTO_CLOSE int fd = memfd_create("symd-object", MFD_CLOEXEC);
	if (fd < 0)
		return fail_errno(edit->err, "cannot make a file in memory");
	int r = bucket_ask(&edit->fetcher, PACKET_GET, key, fd, NULL, edit->err);
	if (r < 0)
		return fail_within(edit->err, r, "cannot read back %s", buffer_text(key));
	r = part_open(fd, ret, edit->err);
	return is_shortage(r) ? r : 0;
}

/* Fails unless the object is the part, byte for byte. */
static int read_back(struct bucket_edit *edit, struct buffer *key, const struct part *part)
{
	OWNED(part) copy = NULL;
	int r = download(edit, key, &copy);
	if (r < 0 || (copy && bytes_equal(copy->file, part->file)))
		return r;
	return fail(edit->err, EIO, "it stored other bytes than were sent, as %s",
		    buffer_text(key));
}

/* Compares `code` with that of each intact symbols part that is listed as published. */
static int check_same_code(struct bucket_edit *edit, const struct code_fingerprint *code)
{
	SCOPED(buffer) folder = {0};
	bucket_append_folder(&folder, BUCKET_PUBLISHED, edit->build_id, PART_SYMBOLS);
	int r = 0;
	for (struct cursor at = cursor_over(buffer_bytes(&edit->listed), false);
	     r == 0 && cursor_left(&at);) {
		SCOPED(buffer) key = {0};
		buffer_append_text(&key, cursor_string(&at));
		OWNED(part) other = NULL;
		if (starts_with(buffer_text(&key), buffer_text(&folder)))
			r = download(edit, &key, &other);
		if (other && part_validate(other, NULL) == 0)
			r = published_check_code(&other->origin.code, code, edit->err);
	}
	return r;
}

/* An object that is right already is not put at risk by another upload. */
static int publish_part(struct bucket_edit *edit, const struct stored_part *stored)
{
	SCOPED(buffer) key = {0};
	bucket_append_key(&key, BUCKET_PUBLISHED, edit->build_id, stored->part->header);
	buffer_append_string(&edit->kept, buffer_text(&key), key.size);
	if (edit->kept.failed)
		return fail_memory(edit->err, "naming an object");

	if (bucket_has_key(&edit->listed, buffer_text(&key)) &&
	    read_back(edit, &key, stored->part) == 0)
		return 0;
	int r = bucket_put_part(&edit->fetcher, edit->globals, BUCKET_PUBLISHED, stored, edit->err);
	return r < 0 ? r : read_back(edit, &key, stored->part);
}

static int delete_object(struct bucket_edit *edit, struct buffer *key)
{
	int r = bucket_ask(&edit->fetcher, PACKET_DELETE, key, -1, NULL, edit->err);
	if (r == 0 || r == -ENOENT)
		return 0;
	return fail_within(edit->err, r, "cannot delete %s (s3:DeleteObject)", buffer_text(key));
}

/* Deletes the aliases that an object gives, if it is a symbols part that can be read. */
static int delete_aliases(struct bucket_edit *edit, struct buffer *key)
{
	const char *area =
		starts_with(buffer_text(key), BUCKET_CACHE) ? BUCKET_CACHE : BUCKET_PUBLISHED;
	SCOPED(buffer) folder = {0};
	bucket_append_folder(&folder, area, edit->build_id, PART_SYMBOLS);
	OWNED(part) part = NULL;
	if (!starts_with(buffer_text(key), buffer_text(&folder)) ||
	    download(edit, key, &part) < 0 || !part || part_validate(part, NULL) < 0)
		return 0;

	int r = 0;
	for (struct cursor c = part_aliases(part); r == 0 && cursor_left(&c);) {
		SCOPED(buffer) record = {0};
		bucket_append_alias_folder(&record, area, cursor_string(&c));
		store_append_id(&record, edit->build_id);
		r = delete_object(edit, &record);
	}
	return r;
}

/* Deletes all that is listed and not kept, and sees that it is gone. */
static int delete_listed(struct bucket_edit *edit)
{
	SCOPED(buffer) deleted = {0};
	for (struct cursor at = cursor_over(buffer_bytes(&edit->listed), false);
	     cursor_left(&at);) {
		SCOPED(buffer) key = {0};
		buffer_append_text(&key, cursor_string(&at));
		if (bucket_has_key(&edit->kept, buffer_text(&key)))
			continue;
		/* A module that is replaced keeps its aliases. */
		int r = edit->kept.size ? 0 : delete_aliases(edit, &key);
		if (r < 0 || (r = delete_object(edit, &key)) < 0)
			return r;
		buffer_append_string(&deleted, buffer_text(&key), key.size);
	}

	int r = deleted.failed ? fail_memory(edit->err, "deleting objects")
			       : list_objects(edit, true);
	for (struct cursor at = cursor_over(buffer_bytes(&deleted), false);
	     r >= 0 && cursor_left(&at);) {
		const char *key = cursor_string(&at);
		if (bucket_has_key(&edit->listed, key))
			return fail(edit->err, EIO, "it still lists %s, which was deleted", key);
	}
	return r;
}

/* Replicas find only what is listed. */
static int check_kept_are_listed(struct bucket_edit *edit)
{
	for (struct cursor at = cursor_over(buffer_bytes(&edit->kept), false); cursor_left(&at);) {
		const char *key = cursor_string(&at);
		if (!bucket_has_key(&edit->listed, key))
			return fail(edit->err, EIO, "it does not list %s, which was stored", key);
	}
	return 0;
}

/* What is to go is listed before anything is stored, so that two writers cannot each delete what
 * the other has uploaded. */
int bucket_publish(struct globals *globals, struct stored_part *const *parts, size_t count,
		   bool replace, struct symd_error *err)
{
	SCOPED(bucket_edit) edit = {
		.globals = globals, .build_id = parts[0]->part->build_id, .err = err};
	int r = fetcher_start_bucket(&edit.fetcher, globals, err);
	if (r == 0)
		r = list_objects(&edit, replace);
	if (r > 0 && !replace)
		r = check_same_code(&edit, &parts[PART_SYMBOLS]->part->origin.code);
	for (size_t i = 0; r >= 0 && i < count; i++)
		r = publish_part(&edit, parts[i]);
	if (r >= 0)
		r = bucket_put_aliases(&edit.fetcher, BUCKET_PUBLISHED, parts[PART_SYMBOLS]->part,
				       err);
	if (r >= 0)
		r = replace ? delete_listed(&edit) : list_objects(&edit, false);
	if (r < 0 || (r = check_kept_are_listed(&edit)) < 0)
		return fail_within(err, r, "cannot write to the bucket");

	for (size_t i = 0; i < count; i++)
		bucket_forget_miss(globals, parts[i]->part);
	return 0;
}

int bucket_withdraw(struct globals *globals, struct bytes build_id,
		    const struct code_fingerprint *code, struct symd_error *err)
{
	SCOPED(bucket_edit) edit = {.globals = globals, .build_id = build_id, .err = err};
	int r = fetcher_start_bucket(&edit.fetcher, globals, err);
	int count = r < 0 ? r : list_objects(&edit, true);
	r = count > 0 && code_is_known(code) ? check_same_code(&edit, code) : count;
	if (r >= 0)
		r = delete_listed(&edit);
	return r < 0 ? fail_within(err, r, "cannot write to the bucket") : count;
}
