#include "daemon/cache/bucket.h"

#include <inttypes.h>

#include "base/hash.h"
#include "daemon/cache/conversion.h"

/* Backoff keys for the whole bucket: two, since credentials may allow only reading. */
#define READ_OUTAGE 1
#define WRITE_OUTAGE 2

#define MAX_CANDIDATES_TRIED 4

struct bucket_object {
	const char *area;          /* NULL once it has been tried */
	struct part_header header; /* as far as the name tells */
};

struct bucket_search {
	struct build *build;
	struct build_target *target;
	struct helper fetcher;
	ARRAY(struct bucket_object) candidates;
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

static bool would_help(const struct bucket_search *search, const struct part_header *header)
{
	const struct stored_part *best = target_best(search->target),
				 *parent = search->build->parent;
	if (parent)
		return !best && header->parent_checksum == parent->part->header->checksum;
	return !best || header_improves_on(header, best->part->header);
}

static struct bucket_object *best_candidate(const struct bucket_search *search)
{
	struct bucket_object *best = NULL;
	ARRAY_FOREACH(candidate, &search->candidates)
		if (candidate->area && would_help(search, &candidate->header) &&
		    (!best || header_improves_on(&candidate->header, &best->header)))
			best = candidate;
	return best;
}

/* Sets `took_part` if the object is now the target's part. A failure is in the build's error. */
static int take_object(struct bucket_search *search, struct buffer *key)
{
	struct build *build = search->build;
	SCOPED(conversion) conversion = conversion_of(build, search->target, SHARED_OWNER);
	int r = conversion_begin(&conversion);
	if (r != 0 || target_is_final(build, search->target))
		return r;
	r = draft_open(build->globals, build->in_memory, &conversion.draft, &build->error);
	if (r < 0)
		return r;

	r = ask(&search->fetcher, PACKET_GET, key, conversion.draft.write_fd, NULL, &build->error);
	sources_add_line(&search->target->sources, "taken from the bucket: %s", buffer_text(key));
	if (r == 0)
		r = conversion_keep(&conversion);
	buffer_clear(&search->target->sources);
	build->remote.took_part = conversion.kept;
	return r;
}

/* An object that is gone, too large or damaged is passed over. */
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
	if (r != -EBADMSG && r != -EPROTONOSUPPORT && r != -EFBIG && r != -ENOENT)
		return r;
	log_line(&build->globals->logger, LOG_WARNING, "refused %s of the bucket: %s",
		 buffer_text(&key), build->error.message);
	counter_add(build->globals, COUNTER_BUCKET_REFUSALS, 1);
	return 0;
}

static int take_best(struct bucket_search *search)
{
	int r = fetcher_start_bucket(&search->fetcher, search->build->globals,
				     &search->build->error);
	if (r == 0)
		r = list_area(search, BUCKET_PUBLISHED);
	if (r == 0)
		r = list_area(search, BUCKET_CACHE);

	for (unsigned i = 0; r == 0 && i < MAX_CANDIDATES_TRIED; i++) {
		struct bucket_object *best = best_candidate(search);
		if (!best || search->build->remote.took_part)
			break;
		r = try_candidate(search, best);
	}
	return r;
}

static uint64_t miss_key(struct bytes build_id, enum part_kind kind,
			 const struct stored_part *parent)
{
	const uint64_t facts[] = {hash_bytes(build_id.data, build_id.size), kind,
				  parent ? parent->part->header->checksum : 0};
	return hash_bytes(facts, sizeof(facts));
}

int bucket_consult(struct build *build)
{
	struct globals *globals = build->globals;
	struct build_target *target = &build->targets[0];
	uint64_t key = miss_key(buffer_bytes(&build->build_id), target->kind, build->parent);
	if (!globals->config->bucket || build->remote.consulted || target_is_final(build, target) ||
	    (build->parent && !build->parent->shared) ||
	    backoff_check(&globals->backoffs, key, NULL) < 0 ||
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
	} else {
		counter_add(globals, COUNTER_BUCKET_MISSES, 1);
		/* With nothing to answer from, look again soon: a pipeline may be publishing. */
		backoff_start(&globals->backoffs, key, &(struct symd_error){.code = ENOENT},
			      target_best(target) ? globals->config->miss_memory_ms
						  : globals->config->outage_memory_ms);
	}
	return 0;
}

/* ---- Writing ---- */

static int upload(struct globals *globals, const char *area, struct stored_part *const *parts,
		  size_t count, struct symd_error *err)
{
	SCOPED(helper) fetcher = {0};
	int r = fetcher_start_bucket(&fetcher, globals, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		SCOPED(buffer) key = {0};
		append_key(&key, area, parts[i]->part->build_id, parts[i]->part->header);
		r = ask(&fetcher, PACKET_PUT, &key, parts[i]->fd, NULL, err);
		counter_add(globals, COUNTER_BUCKET_UPLOADS, r == 0);
	}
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
	int r = upload(globals, BUCKET_CACHE, &target->shared, 1, &err);
	if (r < 0 && r != -ECANCELED)
		note_outage(globals, WRITE_OUTAGE, asked_ms, &err);
	return 0;
}

int bucket_publish(struct globals *globals, struct stored_part *const *parts, size_t count,
		   struct symd_error *err)
{
	int r = upload(globals, BUCKET_PUBLISHED, parts, count, err);
	if (r < 0)
		return fail_within(err, r, "cannot write to the bucket");
	for (size_t i = 0; i < count; i++) {
		const struct part *part = parts[i]->part;
		backoff_start(&globals->backoffs,
			      miss_key(part->build_id, part->header->kind, NULL),
			      &(struct symd_error){0}, 0);
	}
	return 0;
}
