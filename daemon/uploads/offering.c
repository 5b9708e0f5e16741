#include "daemon/uploads/offering.h"

#include <inttypes.h>

#include "daemon/cache/builder.h"
#include "daemon/uploads/changes.h"
#include "daemon/uploads/side_files.h"

struct offered_upload {
	struct offered_file file;
	struct upload upload;
};

void offering_clear(struct offering *offering)
{
	free(offering->files.items);
	free(offering->uploads.items);
	upload_view_clear(&offering->view);
}

static enum file_role role_of(enum file_kind kind)
{
	static const enum file_role roles[FILE_KIND_COUNT] = {
		[FILE_UNSTRIPPED] = ROLE_MODULE, [FILE_BINARY] = ROLE_MODULE,
		[FILE_DEBUG] = ROLE_DEBUG,       [FILE_SYMBOLS] = ROLE_DEBUG,
		[FILE_BREAKPAD] = ROLE_DEBUG,    [FILE_DWZ] = ROLE_DWZ,
		[FILE_DWO] = ROLE_DWO,           [FILE_DWP] = ROLE_DWP,
	};
	return roles[kind];
}

/* The file is opened only if a conversion needs it. `unit` is of a .dwo file, or empty. */
static int offer(struct offering *offering, const struct upload *upload, struct bytes unit)
{
	struct arena *arena = &offering->view.objects.strings;
	struct offered_upload *offered = arena_alloc(arena, sizeof(*offered));
	const char *name = arena_printf(arena, "the uploaded %s file %016" PRIx64,
					file_kind_name(upload->kind), upload->hash);
	if (!offered || !name || !array_push(&offering->files, &offered->file))
		return fail_memory(offering->view.objects.err, "listing uploads");
	offered->upload = *upload;
	offered->file = (struct offered_file){
		.fd = -1,
		.role = role_of(upload->kind),
		.id = unit,
		.name = name,
		.identity = {.inode = upload->hash, .size = upload->object.size},
		.lacks_dwarf = upload->kind == FILE_BINARY || upload->kind == FILE_SYMBOLS,
	};
	return 0;
}

static struct offered_files offered_files(const struct offering *offering)
{
	return (struct offered_files){(const void *)offering->files.items, offering->files.count};
}

/* ---- The module's own files ---- */

/* A bare build id stands for the code that the tenant has uploaded, or else the common code. */
static int choose_code(struct offering *offering, struct build *build)
{
	const upload_array *uploads = &offering->uploads;
	size_t own_count = 0;
	while (own_count < uploads->count && !uploads->items[own_count].is_common)
		own_count++;

	struct code_fingerprint code = build->code;
	bool is_bare = !code_is_known(&code);
	bool agree = uploads_agree(uploads->items, own_count ? own_count : uploads->count, &code);
	build->has_rivals |= !agree;
	if (is_bare && !agree)
		return fail(&build->error, ENOTUNIQ,
			    "several uploads with different code have this build id; withdraw "
			    "them, and upload one");
	if (is_bare)
		build->code = code;
	return 0;
}

static int take_listing(struct offering *offering, struct build *build)
{
	uint64_t digest = uploads_digest(&offering->uploads);
	if (digest != offering->digest) {
		build_clear_targets(build);
		build->code = offering->asked_code;
		build->is_routine = false;
	}
	offering->digest = digest;
	if (!digest)
		return 0;

	int r = choose_code(offering, build);
	ARRAY_FOREACH(upload, &offering->uploads)
		if (r == 0 &&
		    (upload->kind == FILE_BREAKPAD || code_matches(&build->code, &upload->code)))
			r = offer(offering, upload, (struct bytes){0});
	return r;
}

/* Without a listing, the build goes on with what is shared. */
static int list_uploads(struct offering *offering, struct build *build)
{
	struct bytes build_id = buffer_bytes(&build->build_id);
	offering->view.tenant = offering->tenant;
	offering->view.objects.globals = build->globals;
	offering->view.objects.err = &build->error;
	int r = copies_recall(&offering->view, build_id, &offering->uploads);
	if (r == 0 && build->pool != objects_pool(build->globals))
		return build_move(build, objects_pool(build->globals));
	if (r == 0)
		r = copies_list(&offering->view, build_id, &offering->uploads);

	offering->is_listed = true;
	offering->is_unsure = r < 0;
	if (r >= 0)
		return take_listing(offering, build);
	build->remote.outage = build->error;
	return r == -ECANCELED ? r : 0;
}

static int open_files(struct offering *offering, struct build *build)
{
	if (build->pool != objects_pool(build->globals))
		return build_move(build, objects_pool(build->globals));
	build->remote.downloaded = true;
	ARRAY_FOREACH(file, &offering->files) {
		const struct upload *upload =
			&CONTAINER_OF(*file, struct offered_upload, file)->upload;
		int fd = (*file)->fd >= 0 ? (*file)->fd : copies_open(&offering->view, upload);
		if (fd < 0)
			return fd == -ENOENT ? fail(&build->error, FETCH_OUTAGE,
						    "an uploaded file is gone; try again")
					     : fd;
		(*file)->fd = fd;
	}
	return build_move(build, POOL_QUICK);
}

/* ---- Side files ---- */

/* A package is known by all its units, but a later part lists only those that it still lacks. So
 * the first part's list is kept. */
static void recall_wants(struct offering *offering, const struct build *build,
			 const struct part *part, struct buffer *out)
{
	char name[sizeof("wants-") + 16];
	snprintf(name, sizeof(name), "wants-%016" PRIx64, part->origin.code.layout);
	struct bytes build_id = buffer_bytes(&build->build_id);
	copies_read(&offering->view, build_id, name, out);
	if (out->size)
		return;
	struct cursor c = part_wanted(part);
	struct bytes wants = cursor_bytes(&c, cursor_left(&c));
	buffer_append(out, wants.data, wants.size);
	copies_write(&offering->view, build_id, name, wants);
}

/* The indexer asks for a .dwo file by its unit's id, in this machine's byte order. */
static int offer_side_files(struct offering *offering, const upload_array *found)
{
	int r = 0;
	for (size_t i = found->count; r == 0 && i-- > 0;) {
		const struct upload *upload = &found->items[i];
		struct cursor c = cursor_over(upload->id, true);
		uint64_t unit = cursor_u64(&c);
		const char *id = arena_string(&offering->view.objects.strings, &unit, sizeof(unit));
		r = offer(offering, upload,
			  bytes_of(id, id && upload->kind == FILE_DWO ? sizeof(unit) : 0));
	}
	return r;
}

/* `state` is a stamp, or the digest of side files. */
static uint64_t trial_key(const struct build *build, uint64_t state)
{
	const struct part *part = part_of(target_best(&build->targets[0]));
	const uint64_t facts[] = {build->uid, part ? part->header->checksum : 0, state};
	return hash_bytes(facts, sizeof(facts));
}

/* Whether the target's part is known to be as good as it gets in that state. */
static bool was_tried(const struct build *build, uint64_t state)
{
	return backoff_check(&build->globals->backoffs, trial_key(build, state), NULL) < 0;
}

static void note_trial(const struct build *build, uint64_t state)
{
	backoff_start(&build->globals->backoffs, trial_key(build, state),
		      &(struct symd_error){.code = ENOENT}, build->globals->config->miss_memory_ms);
}

static int seek_side_files(struct offering *offering, struct build *build)
{
	struct globals *globals = build->globals;
	const struct part *part = part_of(target_best(&build->targets[0]));
	if (!offering->digest || offering->sought_side_files || !part ||
	    !wants_side_files(part_wanted(part)))
		return 0;
	offering->side_stamp = changes_stamp(globals->changes, offering->tenant, SIDE_FILES);
	if (was_tried(build, offering->side_stamp) || changes_check(globals->changes, NULL) < 0)
		return 0;
	if (build->pool != objects_pool(globals))
		return build_move(build, objects_pool(globals));

	offering->sought_side_files = true;
	offering->own_fingerprint = fingerprint_offered(offered_files(offering));
	SCOPED(buffer) wants = {0};
	AUTO_FREE upload_array found = {0};
	recall_wants(offering, build, part, &wants);
	int r = side_files_find(&offering->view, cursor_over(buffer_bytes(&wants), false), &found);
	if (r < 0)
		return r;
	offering->side_digest = uploads_digest(&found);
	if (!found.count || was_tried(build, offering->side_digest))
		return 0;
	r = offer_side_files(offering, &found);
	return r < 0 ? r : build_move(build, POOL_DISK);
}

/* ---- The build ---- */

static void finish(struct offering *offering, struct build *build, int r)
{
	struct build_target *target = &build->targets[0];
	target->has_local_files |= offering->is_unsure;
	if (offering->digest && target->converted)
		copies_confirm(&offering->view, buffer_bytes(&build->build_id), offering->digest);
	ARRAY_FOREACH(file, &offering->files)
		close_owned(&(*file)->fd);
	if (!offering->sought_side_files)
		return;

	bool ran_with_them = target->tried.offered != offering->own_fingerprint;
	if (r == 0 || (ran_with_them && !build_failure_is_transient(r))) {
		note_trial(build, offering->side_stamp);
		note_trial(build, offering->side_digest);
	}
	target->tried.offered = offering->own_fingerprint;
}

static int advance(struct offering *offering, struct build *build)
{
	int r = offering->is_listed ? 0 : list_uploads(offering, build);
	if (r != 0)
		return r;

	build->offered = offered_files(offering);
	r = build_part(build);
	build->offered = (struct offered_files){0};
	if (r == BUILD_NEEDS_FILES)
		return open_files(offering, build);
	return r != 0 ? r : seek_side_files(offering, build);
}

int offering_build(struct offering *offering, struct build *build)
{
	int r = advance(offering, build);
	if (r != BUILD_MOVED)
		finish(offering, build, r);
	/* A helper dies with the thread that started it. */
	helper_clear(&offering->view.objects.fetcher);
	return r;
}
