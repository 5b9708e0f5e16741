#include "daemon/uploads/catalog.h"

#include <endian.h>
#include <inttypes.h>

#include "base/debug_id.h"
#include "base/text.h"
#include "daemon/uploads/changes.h"

#define COMMON_SPACE "common/"
#define PAGE_OBJECTS 1000

static const char *const kind_names[FILE_KIND_COUNT] = {
	[FILE_UNSTRIPPED] = "unstripped",
	[FILE_BINARY] = "binary",
	[FILE_DEBUG] = "debug",
	[FILE_SYMBOLS] = "symbols",
	[FILE_BREAKPAD] = "breakpad",
	[FILE_DWZ] = "dwz",
	[FILE_DWO] = "dwo",
	[FILE_DWP] = "dwp",
};

const char *file_kind_name(enum file_kind kind)
{
	return kind_names[kind];
}

/* ---- Keys ---- */

static void append_space(struct buffer *out, const char *tenant)
{
	if (*tenant)
		buffer_printf(out, "tenants/%s/", tenant);
	else
		buffer_append_text(out, COMMON_SPACE);
}

/* The start of the keys of the files whose id starts so. */
static void append_start(struct buffer *out, const char *tenant, struct bytes id)
{
	append_space(out, tenant);
	buffer_append_text(out, "files/");
	if (id.size)
		buffer_printf(out, "%02x/", id.data[0]);
	text_append_hex(out, id);
}

static void append_key(struct buffer *out, const char *tenant, const struct file_report *report,
		       uint64_t hash)
{
	const struct code_fingerprint *code = &report->code;
	append_start(out, tenant, bytes_of(report->id, report->id_size));
	buffer_printf(out,
		      "-%s-%016" PRIx64 "-%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64,
		      kind_names[report->kind], hash, code->code, code->segments, code->layout,
		      code->rewrite, code->symbols);
}

static bool parse_numbers(const char *text, struct upload *upload)
{
	struct code_fingerprint *code = &upload->code;
	uint64_t *fields[] = {&upload->hash, &code->code,    &code->segments,
			      &code->layout, &code->rewrite, &code->symbols};
	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		size_t length = strcspn(text, "-.");
		if (!text_parse_address(text, length, fields[i]))
			return false;
		text += length + (text[length] != '\0');
	}
	return !*text;
}

/* Leaves the id in `id`. */
static bool parse_name(char *name, struct buffer *id, struct upload *upload)
{
	const char *hex = strsep(&name, "-"), *kind = strsep(&name, "-");
	while (name && upload->kind < FILE_KIND_COUNT &&
	       strcmp(kind, kind_names[upload->kind]) != 0)
		upload->kind++;
	return name && upload->kind < FILE_KIND_COUNT && text_parse_hex(hex, id) &&
	       parse_numbers(name, upload);
}

int catalog_parse(struct objects *objects, struct object object, upload_array *out)
{
	SCOPED(buffer) id = {0};
	struct upload upload = {.object = object,
				.is_common = starts_with(object.key, COMMON_SPACE)};
	AUTO_FREE char *name = strdup(basename(object.key));
	if (name && !parse_name(name, &id, &upload))
		return 0;
	upload.id = bytes_of(arena_string(&objects->strings, id.data, id.size), id.size);
	if (!name || id.failed || !upload.id.data || !array_push(out, upload))
		return fail_memory(objects->err, "listing uploads");
	return 0;
}

/* ---- Reading ---- */

/* Lists one page, and moves `after` to its end. Returns whether there may be another. */
static int list_page(struct objects *objects, struct buffer *prefix, struct buffer *after,
		     upload_array *out)
{
	AUTO_FREE object_array listed = {0};
	const char *start = buffer_text(prefix), *last = buffer_text(after);
	if (prefix->failed || after->failed)
		return fail_memory(objects->err, "listing uploads");
	int r = objects_list(objects, start, last, PAGE_OBJECTS, &listed);
	for (size_t i = 0; r == 0 && i < listed.count; i++)
		r = catalog_parse(objects, listed.items[i], out);
	if (r < 0 || listed.count < PAGE_OBJECTS)
		return r;
	after->size = 0;
	buffer_append_text(after, array_last(&listed)->key);
	return true;
}

int catalog_search(struct objects *objects, const char *tenant, const char *start,
		   upload_array *out)
{
	SCOPED(buffer) prefix = {0};
	SCOPED(buffer) after = {0};
	append_space(&prefix, tenant);
	buffer_printf(&prefix, "files/%.2s/%s", start, start);
	int r;
	while ((r = list_page(objects, &prefix, &after, out)) > 0)
		continue;
	return r;
}

static int compare_ages(const void *a, const void *b)
{
	const struct object *x = a, *y = b;
	return x->time_s != y->time_s ? (x->time_s < y->time_s ? -1 : 1) : strcmp(x->key, y->key);
}

static bool is_of(const struct upload *upload, struct bytes id)
{
	bool is_short = upload->kind == FILE_BREAKPAD && upload->id.size == DEBUG_ID_SIZE;
	return bytes_equal(upload->id,
			   is_short ? bytes_of(id.data, MIN(id.size, DEBUG_ID_SIZE)) : id);
}

int catalog_find(struct objects *objects, const char *tenant, struct bytes id, upload_array *out)
{
	SCOPED(buffer) start = {0};
	text_append_hex(&start, bytes_of(id.data, MIN(id.size, DEBUG_ID_SIZE)));
	buffer_append_text(&start, id.size < DEBUG_ID_SIZE ? "-" : "");
	if (!*buffer_text(&start))
		return fail_memory(objects->err, "listing uploads");

	size_t first = out->count, kept = first;
	int r = catalog_search(objects, tenant, buffer_text(&start), out);
	for (size_t i = first; i < out->count; i++)
		if (is_of(&out->items[i], id))
			out->items[kept++] = out->items[i];
	out->count = kept;
	if (kept > first)
		qsort(out->items + first, kept - first, sizeof(*out->items), compare_ages);
	return r;
}

/* Cuts off all after the first `limit` ids, and returns whether there was any. */
static bool keep_ids(upload_array *uploads, size_t limit)
{
	for (size_t i = 1; i < uploads->count; i++) {
		if (!bytes_equal(uploads->items[i - 1].id, uploads->items[i].id) && --limit == 0) {
			uploads->count = i;
			return true;
		}
	}
	return false;
}

int catalog_list(struct objects *objects, const char *tenant, struct bytes after, size_t limit,
		 upload_array *out)
{
	SCOPED(buffer) prefix = {0};
	SCOPED(buffer) last = {0};
	append_start(&prefix, tenant, (struct bytes){0});
	if (after.size) {
		append_start(&last, tenant, after);
		buffer_append_char(&last, '-' + 1);
	}
	for (;;) {
		int r = list_page(objects, &prefix, &last, out);
		if (r >= 0 && keep_ids(out, limit))
			return true;
		if (r <= 0)
			return r;
	}
}

static void append_unit_start(struct buffer *out, const char *tenant, uint64_t dwo_id)
{
	append_space(out, tenant);
	buffer_printf(out, "units/%02x/%016" PRIx64 "-", (unsigned)(dwo_id & 0xff), dwo_id);
}

int catalog_find_packages(struct objects *objects, const char *tenant, uint64_t dwo_id,
			  struct buffer *ids)
{
	SCOPED(buffer) prefix = {0};
	AUTO_FREE object_array listed = {0};
	append_unit_start(&prefix, tenant, dwo_id);
	if (!*buffer_text(&prefix))
		return fail_memory(objects->err, "listing uploads");
	int r = objects_list(objects, buffer_text(&prefix), "", PAGE_OBJECTS, &listed);
	ARRAY_FOREACH(object, &listed) {
		uint64_t id;
		const char *hex = object->key + prefix.size;
		if (text_parse_address(hex, strlen(hex), &id))
			buffer_append(ids, &id, sizeof(id));
	}
	return ids->failed ? fail_memory(objects->err, "listing uploads") : r;
}

bool uploads_agree(const struct upload *uploads, size_t count, struct code_fingerprint *code)
{
	/* Binaries know most. A symbol file goes with any code. */
	bool agree = true;
	for (enum file_kind kind = 0; kind < FILE_BREAKPAD; kind++) {
		for (size_t i = 0; i < count; i++) {
			const struct upload *upload = &uploads[i];
			if (upload->kind == kind && code_matches(code, &upload->code))
				code_complete(code, &upload->code);
			else if (upload->kind == kind)
				agree = false;
		}
	}
	return agree;
}

/* ---- Writing ---- */

static int add_units(struct objects *objects, const char *tenant, const struct file_report *report)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < report->unit_count; i++) {
		SCOPED(buffer) key = {0};
		append_unit_start(&key, tenant, report->units[i]);
		text_append_hex(&key, bytes_of(report->id, report->id_size));
		r = *buffer_text(&key)
			    ? objects_put_bytes(objects, buffer_text(&key), bytes_of("", 0))
			    : fail_memory(objects->err, "naming an object");
	}
	return r;
}

static const struct upload *find_key(const upload_array *uploads, const char *key)
{
	ARRAY_FOREACH(upload, uploads)
		if (strcmp(upload->object.key, key) == 0)
			return upload;
	return NULL;
}

/* HTTP clients name a module by its bare build id, so other code would take it from them. */
static int check_newcomer(struct objects *objects, const char *tenant,
			  const struct file_report *report, const char *key)
{
	AUTO_FREE upload_array present = {0};
	int r = catalog_find(objects, tenant, bytes_of(report->id, report->id_size), &present);
	if (r < 0 || find_key(&present, key))
		return r;
	if (present.count >= MAX_FILES_OF_MODULE)
		return fail(objects->err, EEXIST, "its module has %d files already; withdraw them",
			    MAX_FILES_OF_MODULE);
	if (!array_push(&present, (struct upload){.kind = report->kind, .code = report->code}))
		return fail_memory(objects->err, "listing uploads");
	if (!uploads_agree(present.items, present.count, &(struct code_fingerprint){0}))
		return fail(objects->err, EEXIST,
			    "other code was uploaded under this build id; withdraw that first");
	return 0;
}

/* A file that is there already is written again, which mends any damage. */
static int store_file(struct objects *objects, const char *tenant, struct bytes id, const char *key,
		      struct draft *draft)
{
	/* Replicas find only what is listed. */
	AUTO_FREE upload_array after = {0};
	int r = objects_put(objects, key, draft);
	if (r < 0 || (r = catalog_find(objects, tenant, id, &after)) < 0)
		return r;
	const struct upload *stored = find_key(&after, key);
	if (!stored || stored->object.size != (uint64_t)lseek(draft->read_fd, 0, SEEK_END))
		return fail(objects->err, FETCH_OUTAGE,
			    "the file was stored, but is not listed whole");
	return 0;
}

int catalog_add(struct objects *objects, const char *tenant, const struct file_report *report,
		uint64_t hash, struct draft *draft)
{
	struct bytes id = bytes_of(report->id, report->id_size);
	SCOPED(buffer) key = {0};
	append_key(&key, tenant, report, hash);
	if (!*buffer_text(&key))
		return fail_memory(objects->err, "naming an object");
	int r = check_newcomer(objects, tenant, report, buffer_text(&key));
	if (r < 0 || (r = add_units(objects, tenant, report)) < 0 ||
	    (r = store_file(objects, tenant, id, buffer_text(&key), draft)) < 0)
		return r;
	return changes_announce(objects, tenant, report->kind >= FILE_DWZ ? SIDE_FILES : id);
}

int catalog_remove(struct objects *objects, const char *tenant, struct bytes id, upload_array *out)
{
	AUTO_FREE upload_array left = {0};
	int r = catalog_find(objects, tenant, id, out);
	for (size_t i = 0; r == 0 && i < out->count; i++)
		r = objects_delete(objects, out->items[i].object.key);
	if (r < 0 || (r = changes_announce(objects, tenant, id)) < 0 ||
	    (r = catalog_find(objects, tenant, id, &left)) < 0)
		return r;
	ARRAY_FOREACH(upload, out)
		if (find_key(&left, upload->object.key))
			return fail(objects->err, FETCH_OUTAGE,
				    "the files were deleted, but are still listed");
	return 0;
}
