#include "daemon/cache/bucket.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "base/text.h"
#include "daemon/cache/aliases.h"
#include "daemon/cache/conversion.h"
#include "daemon/cache/published.h"

/* Backoff keys for the whole bucket: two, since credentials may allow only reading. */
#define READ_OUTAGE 1
#define WRITE_OUTAGE 2

#define MAX_CANDIDATES_TRIED 8

struct bucket_object {
	const char *area;          /* NULL once it has been tried */
	struct part_header header; /* as far as the name tells */
};

struct bucket_search {
	struct build *build;
	struct build_target *target;
	struct helper fetcher;
	ARRAY(struct bucket_object) candidates;
	bool met_other_code;
	struct symd_error unreadable; /* why an object was; else its code is 0 */
};

static void bucket_search_clear(struct bucket_search *search)
{
	helper_clear(&search->fetcher);
	free(search->candidates.items);
}

/* ---- Keys ---- */

static void append_folder(struct buffer *out, const char *area, struct bytes build_id,
			  enum part_kind kind)
{
	buffer_printf(out, "%s/v%d/", area, PART_FORMAT);
	store_append_id(out, build_id);
	buffer_printf(out, "/%s/", part_kind_name(kind));
}

static void append_key(struct buffer *out, const char *area, struct bytes build_id,
		       const struct part_header *header)
{
	bool is_companion = part_kind_is_companion(header->kind);
	append_folder(out, area, build_id, header->kind);
	buffer_printf(out, "r%x-i%x-w%x-%016" PRIx64, header->revision, header->inputs,
		      header->wanted_count,
		      is_companion ? header->parent_checksum : header->checksum);
}

static bool parse_name(const char *name, enum part_kind kind, struct part_header *ret)
{
	static const char *const marks[] = {"r", "-i", "-w", "-"};
	uint64_t fields[COUNT_OF(marks)];
	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		size_t length = strlen(marks[i]);
		if (strncmp(name, marks[i], length) != 0)
			return false;
		char *end;
		fields[i] = strtoull(name + length, &end, 16);
		name = end;
	}
	*ret = (struct part_header){
		.kind = kind,
		.revision = (uint32_t)fields[0],
		.inputs = (uint32_t)fields[1],
		.wanted_count = (uint32_t)fields[2],
	};
	if (part_kind_is_companion(kind))
		ret->parent_checksum = fields[3];
	else
		ret->checksum = fields[3];
	return !*name;
}

static void append_alias_folder(struct buffer *out, const char *area, const char *alias)
{
	buffer_printf(out, "%s/v%d/", area, PART_FORMAT);
	if (!alias_append_id_prefix(out, alias))
		alias_append_folder(out, alias);
}

static bool has_key(const struct buffer *keys, const char *key)
{
	for (struct cursor at = cursor_over(buffer_bytes(keys), false); cursor_left(&at);)
		if (strcmp(cursor_string(&at), key) == 0)
			return true;
	return false;
}

static int ask(struct helper *fetcher, enum packet_type type, const struct buffer *key, int fd,
	       struct buffer *ret_text, struct symd_error *err)
{
	if (key->failed)
		return fail_memory(err, "naming an object");
	struct packet command = {
		.type = type, .text = buffer_bytes(key), .fds = {fd}, .fd_count = fd >= 0};
	return fetcher_ask(fetcher, &command, ret_text, err);
}

static void note_outage(struct globals *globals, uint64_t key, uint64_t asked_ms,
			struct symd_error *err)
{
	error_prefix(err, -FETCH_OUTAGE, "cannot %s the bucket",
		     key == READ_OUTAGE ? "read" : "write to");
	log_line(&globals->logger, LOG_WARNING, "%s", err->message);
	counter_add(globals, COUNTER_BUCKET_FAILURES, 1);
	backoff_start(&globals->backoffs, key, err, outage_memory_ms(globals->config, asked_ms));
}

/* ---- Reading ---- */

static int list_area(struct bucket_search *search, const char *area)
{
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) names = {0};
	append_folder(&folder, area, buffer_bytes(&search->build->build_id), search->target->kind);
	int r = ask(&search->fetcher, PACKET_LIST, &folder, -1, &names, &search->build->error);

	for (struct cursor at = cursor_over(buffer_bytes(&names), false); cursor_left(&at);) {
		struct bucket_object candidate = {.area = area};
		if (parse_name(cursor_string(&at), search->target->kind, &candidate.header) &&
		    !array_push(&search->candidates, candidate))
			return fail_memory(&search->build->error, "listing the bucket");
	}
	return r;
}

/* A name tells neither damage nor thinning, so it can only rule an object out. */
static bool may_help(const struct bucket_search *search, const struct part_header *header)
{
	const struct stored_part *best = target_best(search->target),
				 *parent = search->build->parent;
	if (parent)
		return !best && header->parent_checksum == parent->part->header->checksum;
	if (!best)
		return true;

	const struct part_header *held = best->part->header;
	if (header->checksum == held->checksum || !inputs_cover(header->inputs, held->inputs))
		return false;
	return !inputs_cover(held->inputs, header->inputs) || part_is_damaged(best->part) ||
	       header->revision >= held->revision || header->wanted_count < held->wanted_count;
}

static bool seems_better(const struct part_header *header, const struct part_header *other)
{
	return rank_improves_on(&(struct part_rank){.revision = header->revision,
						    .inputs = header->inputs,
						    .wanted_count = header->wanted_count},
				&(struct part_rank){.revision = other->revision,
						    .inputs = other->inputs,
						    .wanted_count = other->wanted_count});
}

static struct bucket_object *best_candidate(const struct bucket_search *search)
{
	struct bucket_object *best = NULL;
	ARRAY_FOREACH(candidate, &search->candidates)
		if (candidate->area && may_help(search, &candidate->header) &&
		    (!best || seems_better(&candidate->header, &best->header)))
			best = candidate;
	return best;
}

static bool is_of_other_code(const struct draft *draft, const struct code_fingerprint *code)
{
	OWNED(part) part = NULL;
	return part_open(draft->read_fd, &part, NULL) == 0 &&
	       !code_matches(code, &part->origin.code);
}

/* Sets `took_part` if the object is now the target's part. A failure is in the build's error. */
static int take_object(struct bucket_search *search, struct buffer *key)
{
	struct build *build = search->build;
	SCOPED(conversion) conversion = conversion_of(build, search->target, SHARED_OWNER);
	int r = conversion_begin(&conversion);
	if (r != 0 || (!build->remote.took_part && target_is_final(build, search->target)))
		return r;
	r = draft_open(build->globals, build->in_memory, &conversion.draft, &build->error);
	if (r < 0)
		return r;

	r = ask(&search->fetcher, PACKET_GET, key, conversion.draft.write_fd, NULL, &build->error);
	sources_add_line(&search->target->sources, "taken from the bucket: %s", buffer_text(key));
	if (r == 0) {
		search->met_other_code |= is_of_other_code(&conversion.draft, &build->code);
		r = conversion_keep(&conversion);
	}
	buffer_clear(&search->target->sources);
	build->remote.took_part |= conversion.kept;
	return r;
}

/* An object that is gone, too large, damaged or unreadable is passed over. The last may be whole,
 * so its module is not said to be unknown. */
static int try_candidate(struct bucket_search *search, struct bucket_object *candidate)
{
	struct build *build = search->build;
	SCOPED(buffer) key = {0};
	append_key(&key, MOVE(candidate->area), buffer_bytes(&build->build_id), &candidate->header);
	int r = take_object(search, &key);
	if (r == -ENOSPC && !build->in_memory) {
		build->in_memory = true;
		r = take_object(search, &key);
	}
	if (r == -FETCH_UNREADABLE)
		error_set(&search->unreadable, FETCH_OUTAGE, "cannot read %s of the bucket: %s",
			  buffer_text(&key), build->error.message);
	else if (r != -EBADMSG && r != -EPROTONOSUPPORT && r != -EFBIG && r != -ENOENT)
		return r;
	log_line(&build->globals->logger, LOG_WARNING, "refused %s of the bucket: %s",
		 buffer_text(&key), build->error.message);
	counter_add(build->globals, COUNTER_BUCKET_REFUSALS, 1);
	return 0;
}

static int try_candidates(struct bucket_search *search)
{
	int r = 0;
	for (unsigned i = 0; r == 0 && i < MAX_CANDIDATES_TRIED; i++) {
		struct bucket_object *best = best_candidate(search);
		if (!best)
			break;
		r = try_candidate(search, best);
	}
	return r;
}

/* A bare build id stands for the published code, however good the parts of other code are. */
static int take_best(struct bucket_search *search)
{
	struct build *build = search->build;
	int r = fetcher_start_bucket(&search->fetcher, build->globals, &build->error);
	if (r == 0)
		r = list_area(search, BUCKET_PUBLISHED);
	if (r == 0 && !build->parent && !code_is_known(&build->code)) {
		r = try_candidates(search);
		if (build->remote.took_part && search->target->shared)
			build->code = search->target->shared->part->origin.code;
		else if (build->is_ambiguous)
			return r;
	}
	if (r == 0)
		r = list_area(search, BUCKET_CACHE);
	return r == 0 ? try_candidates(search) : r;
}

static uint64_t miss_key(struct bytes build_id, enum part_kind kind,
			 const struct stored_part *parent)
{
	const uint64_t facts[] = {hash_bytes(build_id.data, build_id.size), kind,
				  parent ? parent->part->header->checksum : 0};
	return hash_bytes(facts, sizeof(facts));
}

static uint64_t unreadable_key(uint64_t miss_key)
{
	return miss_key + 1;
}

int bucket_consult(struct build *build)
{
	struct globals *globals = build->globals;
	struct build_target *target = &build->targets[0];
	uint64_t key = miss_key(buffer_bytes(&build->build_id), target->kind, build->parent);
	/* Where the bucket has other code, a miss holds only for this code. */
	uint64_t code_key = key ^ hash_bytes(&build->code, sizeof(build->code));
	/* Nor may a tenant's uploads make others wait longer for a publication. */
	bool is_private = owner_is_tenant(build->uid) && (build->offered.count || target->own);
	code_key ^= is_private ? build->uid : 0;
	if (!globals->config->bucket || build->uid == STAGING_OWNER || build->remote.consulted ||
	    target_is_final(build, target) || (build->parent && !build->parent->shared) ||
	    backoff_check(&globals->backoffs, key, NULL) < 0 ||
	    backoff_check(&globals->backoffs, code_key, NULL) < 0 ||
	    backoff_check(&globals->backoffs, unreadable_key(key), &build->remote.outage) < 0 ||
	    backoff_check(&globals->backoffs, READ_OUTAGE, &build->remote.outage) < 0)
		return 0;
	if (build->pool != POOL_BUCKET)
		return build_move(build, POOL_BUCKET);

	uint64_t asked_ms = monotonic_ms();
	SCOPED(bucket_search) search = {.build = build, .target = target};
	int r = take_best(&search);
	build->remote.consulted = true;

	if (r == -ECANCELED)
		return r;
	if (r < 0) {
		note_outage(globals, READ_OUTAGE, asked_ms, &build->error);
		build->remote.outage = build->error;
	} else if (build->remote.took_part) {
		counter_add(globals, COUNTER_BUCKET_HITS, 1);
	} else if (search.unreadable.code) {
		build->remote.outage = search.unreadable;
		backoff_start(&globals->backoffs, unreadable_key(key), &search.unreadable,
			      globals->config->outage_memory_ms);
	} else {
		counter_add(globals, COUNTER_BUCKET_MISSES, 1);
		/* With nothing to answer from, look again soon: a pipeline may be publishing. */
		backoff_start(&globals->backoffs,
			      search.met_other_code || is_private ? code_key : key,
			      &(struct symd_error){.code = ENOENT},
			      target_best(target) ? globals->config->miss_memory_ms
						  : globals->config->outage_memory_ms);
	}
	return 0;
}

void bucket_list_alias(struct globals *globals, const char *alias, struct buffer *names)
{
	static const char *const areas[] = {BUCKET_PUBLISHED, BUCKET_CACHE};
	if (!globals->config->bucket || backoff_check(&globals->backoffs, READ_OUTAGE, NULL) < 0)
		return;

	struct symd_error err;
	uint64_t asked_ms = monotonic_ms();
	SCOPED(helper) fetcher = {0};
	int r = fetcher_start_bucket(&fetcher, globals, &err);
	for (size_t i = 0; r == 0 && i < COUNT_OF(areas); i++) {
		SCOPED(buffer) folder = {0};
		append_alias_folder(&folder, areas[i], alias);
		r = ask(&fetcher, PACKET_LIST, &folder, -1, names, &err);
	}
	if (r < 0 && r != -ECANCELED)
		note_outage(globals, READ_OUTAGE, asked_ms, &err);
}

/* ---- Writing ---- */

/* An alias is an empty object, so it is whole if it is listed. */
static int upload_alias(struct helper *fetcher, const char *area, const char *alias,
			struct bytes build_id, struct symd_error *err)
{
	AUTO_CLOSE int empty = memfd_create("symd-alias", MFD_CLOEXEC);
	if (empty < 0)
		return fail_errno(err, "cannot make a file in memory");
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) key = {0};
	SCOPED(buffer) names = {0};
	append_alias_folder(&folder, area, alias);
	append_alias_folder(&key, area, alias);
	store_append_id(&key, build_id);
	int r = ask(fetcher, PACKET_PUT, &key, empty, NULL, err);
	if (r < 0 || (r = ask(fetcher, PACKET_LIST, &folder, -1, &names, err)) < 0)
		return r;
	if (!has_key(&names, buffer_text(&key) + folder.size))
		return fail(err, EIO, "it does not list %s, which was stored", buffer_text(&key));
	return 0;
}

static int upload_aliases(struct helper *fetcher, const char *area, const struct part *part,
			  struct symd_error *err)
{
	int r = 0;
	for (struct cursor c = part_aliases(part); r == 0 && cursor_left(&c);)
		r = upload_alias(fetcher, area, cursor_string(&c), part->build_id, err);
	return r;
}

static int upload(struct helper *fetcher, struct globals *globals, const char *area,
		  const struct stored_part *stored, struct symd_error *err)
{
	SCOPED(buffer) key = {0};
	append_key(&key, area, stored->part->build_id, stored->part->header);
	int r = ask(fetcher, PACKET_PUT, &key, stored->fd, NULL, err);
	counter_add(globals, COUNTER_BUCKET_UPLOADS, r == 0);
	return r;
}

int bucket_contribute(struct build *build)
{
	struct globals *globals = build->globals;
	struct build_target *target = &build->targets[0];
	if (!globals->config->bucket || !target->made_shared ||
	    backoff_check(&globals->backoffs, READ_OUTAGE, NULL) < 0 ||
	    backoff_check(&globals->backoffs, WRITE_OUTAGE, NULL) < 0)
		return 0;
	if (build->pool != POOL_BUCKET)
		return build_move(build, POOL_BUCKET);

	struct symd_error err;
	uint64_t asked_ms = monotonic_ms();
	SCOPED(helper) fetcher = {0};
	int r = fetcher_start_bucket(&fetcher, globals, &err);
	if (r == 0)
		r = upload(&fetcher, globals, BUCKET_CACHE, target->shared, &err);
	if (r == 0)
		r = upload_aliases(&fetcher, BUCKET_CACHE, target->shared->part, &err);
	if (r < 0 && r != -ECANCELED)
		note_outage(globals, WRITE_OUTAGE, asked_ms, &err);
	return 0;
}

/* ---- Publishing and withdrawing ---- */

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
		append_folder(&folder, area, edit->build_id, kind);
		int r = ask(&edit->fetcher, PACKET_LIST, &folder, -1, &names, edit->err);
		if (r < 0)
			return r;
		for (struct cursor at = cursor_over(buffer_bytes(&names), false);
		     cursor_left(&at);) {
			const char *name = cursor_string(&at);
			if (!parse_name(name, kind, &(struct part_header){0}))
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
	int r = ask(&edit->fetcher, PACKET_GET, key, fd, NULL, edit->err);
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
	append_folder(&folder, BUCKET_PUBLISHED, edit->build_id, PART_SYMBOLS);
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
	append_key(&key, BUCKET_PUBLISHED, edit->build_id, stored->part->header);
	buffer_append_string(&edit->kept, buffer_text(&key), key.size);
	if (edit->kept.failed)
		return fail_memory(edit->err, "naming an object");

	if (has_key(&edit->listed, buffer_text(&key)) && read_back(edit, &key, stored->part) == 0)
		return 0;
	int r = upload(&edit->fetcher, edit->globals, BUCKET_PUBLISHED, stored, edit->err);
	return r < 0 ? r : read_back(edit, &key, stored->part);
}

static int delete_object(struct bucket_edit *edit, struct buffer *key)
{
	int r = ask(&edit->fetcher, PACKET_DELETE, key, -1, NULL, edit->err);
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
	append_folder(&folder, area, edit->build_id, PART_SYMBOLS);
	OWNED(part) part = NULL;
	if (!starts_with(buffer_text(key), buffer_text(&folder)) ||
	    download(edit, key, &part) < 0 || !part || part_validate(part, NULL) < 0)
		return 0;

	int r = 0;
	for (struct cursor c = part_aliases(part); r == 0 && cursor_left(&c);) {
		SCOPED(buffer) record = {0};
		append_alias_folder(&record, area, cursor_string(&c));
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
		if (has_key(&edit->kept, buffer_text(&key)))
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
		if (has_key(&edit->listed, key))
			return fail(edit->err, EIO, "it still lists %s, which was deleted", key);
	}
	return r;
}

/* Replicas find only what is listed. */
static int check_kept_are_listed(struct bucket_edit *edit)
{
	for (struct cursor at = cursor_over(buffer_bytes(&edit->kept), false); cursor_left(&at);) {
		const char *key = cursor_string(&at);
		if (!has_key(&edit->listed, key))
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
		r = upload_aliases(&edit.fetcher, BUCKET_PUBLISHED, parts[PART_SYMBOLS]->part, err);
	if (r >= 0)
		r = replace ? delete_listed(&edit) : list_objects(&edit, false);
	if (r < 0 || (r = check_kept_are_listed(&edit)) < 0)
		return fail_within(err, r, "cannot write to the bucket");

	for (size_t i = 0; i < count; i++)
		backoff_start(&globals->backoffs,
			      miss_key(edit.build_id, parts[i]->part->header->kind, NULL),
			      &(struct symd_error){0}, 0);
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
