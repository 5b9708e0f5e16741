/* Taking parts from the bucket during a build, and giving it those that were built. */
#include "daemon/cache/bucket.h"
#include "base/hash.h"
#include "daemon/cache/bucket_objects.h"
#include "daemon/cache/conversion.h"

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
	bucket_append_folder(&folder, area, buffer_bytes(&search->build->build_id),
			     search->target->kind);
	int r = bucket_ask(&search->fetcher, PACKET_LIST, &folder, -1, &names,
			   &search->build->error);

	for (struct cursor at = cursor_over(buffer_bytes(&names), false); cursor_left(&at);) {
		struct bucket_object candidate = {.area = area};
		if (bucket_parse_name(cursor_string(&at), search->target->kind,
				      &candidate.header) &&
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

	r = bucket_ask(&search->fetcher, PACKET_GET, key, conversion.draft.write_fd, NULL,
		       &build->error);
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
	bucket_append_key(&key, MOVE(candidate->area), buffer_bytes(&build->build_id),
			  &candidate->header);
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

void bucket_forget_miss(struct globals *globals, const struct part *part)
{
	backoff_start(&globals->backoffs, miss_key(part->build_id, part->header->kind, NULL),
		      &(struct symd_error){0}, 0);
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
		bucket_append_alias_folder(&folder, areas[i], alias);
		r = bucket_ask(&fetcher, PACKET_LIST, &folder, -1, names, &err);
	}
	if (r < 0 && r != -ECANCELED)
		note_outage(globals, READ_OUTAGE, asked_ms, &err);
}

/* ---- Writing ---- */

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
		r = bucket_put_part(&fetcher, globals, BUCKET_CACHE, target->shared, &err);
	if (r == 0)
		r = bucket_put_aliases(&fetcher, BUCKET_CACHE, target->shared->part, &err);
	if (r < 0 && r != -ECANCELED)
		note_outage(globals, WRITE_OUTAGE, asked_ms, &err);
	return 0;
}
