#include "daemon/cache/bucket.h"

#include <inttypes.h>

#include "base/hash.h"
#include "daemon/cache/conversion.h"
#include "daemon/cache/fetcher.h"

/* Setbacks of the bucket as a whole. Credentials may well allow reading alone. */
#define READ_OUTAGE 1
#define WRITE_OUTAGE 2

#define MAX_CANDIDATES_TRIED 4

struct candidate {
	const char *area;          /* NULL once it has been tried */
	struct part_header header; /* as far as the name tells */
};

struct consultation {
	struct build *build;
	struct product *product;
	struct helper fetcher;
	ARRAY(struct candidate) candidates;
	struct symd_error error;
};

static void consultation_clear(struct consultation *c)
{
	helper_clear(&c->fetcher);
	free(c->candidates.items);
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
	bool is_companion = part_kind_parent(header->kind) != header->kind;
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
	*(part_kind_parent(kind) == kind ? &ret->checksum : &ret->parent_checksum) = fields[3];
	return !*name;
}

static int ask(struct helper *fetcher, enum packet_type type, const struct buffer *key, int fd,
	       struct buffer *ret_text, struct symd_error *err)
{
	if (key->failed)
		return fail_memory(err, "naming an object");
	struct packet command = {type, 0, buffer_bytes(key), {fd}, fd >= 0};
	return fetcher_ask(fetcher, &command, ret_text, err);
}

static void note_outage(struct commons *commons, uint64_t key, uint64_t asked_ms,
			struct symd_error *err)
{
	error_prefix(err, FETCH_OUTAGE, "cannot %s the bucket",
		     key == READ_OUTAGE ? "read" : "write to");
	err->code = -FETCH_OUTAGE;
	log_line(&commons->logger, LOG_WARNING, "%s", err->message);
	tally_add(commons, TALLY_BUCKET_FAILURES, 1);
	setback_note(&commons->setbacks, key, err, outage_memory_ms(commons->config, asked_ms));
}

/* ---- Reading ---- */

static int list_area(struct consultation *c, const char *area)
{
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) names = {0};
	append_folder(&folder, area, buffer_bytes(&c->build->build_id), c->product->kind);
	int r = ask(&c->fetcher, PACKET_LIST, &folder, -1, &names, &c->error);

	for (struct cursor at = cursor_over(buffer_bytes(&names), false); cursor_left(&at);) {
		struct candidate candidate = {.area = area};
		if (parse_name(cursor_string(&at), c->product->kind, &candidate.header) &&
		    !array_push(&c->candidates, candidate))
			return fail_memory(&c->error, "listing the bucket");
	}
	return r;
}

static bool would_help(const struct consultation *c, const struct part_header *header)
{
	const struct stored_part *best = product_best(c->product), *parent = c->build->parent;
	if (parent)
		return !best && header->parent_checksum == parent->part->header->checksum;
	return !best || header_improves_on(header, best->part->header);
}

static struct candidate *best_candidate(const struct consultation *c)
{
	struct candidate *best = NULL;
	ARRAY_FOREACH(candidate, &c->candidates)
		if (candidate->area && would_help(c, &candidate->header) &&
		    (!best || header_improves_on(&candidate->header, &best->header)))
			best = candidate;
	return best;
}

/* Returns 1 if the object is now the product. A failure of validation is in the build's error. */
static int take_object(struct consultation *c, struct buffer *key)
{
	struct build *build = c->build;
	SCOPED(conversion) conversion = conversion_of(build, c->product, SHARED_OWNER);
	int r = conversion_begin(&conversion);
	if (r > 0 && (r = draft_open(build->commons, build->in_memory, &conversion.draft,
				     &build->error)) == 0) {
		r = ask(&c->fetcher, PACKET_GET, key, conversion.draft.write_fd, NULL,
			&build->error);
		sources_add_line(&c->product->sources, "taken from the bucket: %s",
				 buffer_text(key));
		if (r == 0)
			r = conversion_keep(&conversion);
		buffer_clear(&c->product->sources);
	}
	return r;
}

/* An object that is gone, too large or damaged is passed over. */
static int try_candidate(struct consultation *c, struct candidate *candidate)
{
	struct build *build = c->build;
	SCOPED(buffer) key = {0};
	append_key(&key, MOVE(candidate->area), buffer_bytes(&build->build_id), &candidate->header);
	int r = take_object(c, &key);
	if (r == -ENOSPC && !build->in_memory) {
		build->in_memory = true;
		r = take_object(c, &key);
	}
	if (r != -EBADMSG && r != -EPROTONOSUPPORT && r != -EFBIG && r != -ENOENT) {
		c->error = build->error;
		return r;
	}
	log_line(&build->commons->logger, LOG_WARNING, "refused %s of the bucket: %s",
		 buffer_text(&key), build->error.message);
	tally_add(build->commons, TALLY_BUCKET_REFUSALS, 1);
	return 0;
}

/* Returns 1 if the product has gained a part. */
static int take_best(struct consultation *c)
{
	int r = fetcher_start_bucket(&c->fetcher, c->build->commons, &c->error);
	if (r == 0)
		r = list_area(c, BUCKET_PUBLISHED);
	if (r == 0)
		r = list_area(c, BUCKET_CACHE);

	struct candidate *best;
	for (unsigned i = 0; r == 0 && i < MAX_CANDIDATES_TRIED && (best = best_candidate(c)); i++)
		r = try_candidate(c, best);
	return r;
}

static uint64_t miss_key(struct bytes build_id, enum part_kind kind,
			 const struct stored_part *parent)
{
	const uint64_t facts[] = {hash_bytes(build_id.data, build_id.size), kind,
				  parent ? parent->part->header->checksum : 0};
	return hash_bytes(facts, sizeof(facts));
}

/* With nothing to answer from, it is worth looking again soon: a pipeline may be publishing. */
static void note_miss(struct build *build, uint64_t key, bool has_part)
{
	const struct config *config = build->commons->config;
	setback_note(&build->commons->setbacks, key,
		     &(struct symd_error){ENOENT, "not in the bucket"},
		     has_part ? config->miss_memory_ms : config->outage_memory_ms);
}

int bucket_consult(struct build *build)
{
	struct commons *commons = build->commons;
	struct product *product = &build->products[0];
	uint64_t key = miss_key(buffer_bytes(&build->build_id), product->kind, build->parent);
	if (!commons->config->bucket || build->remote.consulted ||
	    product_is_final(build, product) || (build->parent && !build->parent->shared) ||
	    setback_recall(&commons->setbacks, key, NULL) < 0 ||
	    setback_recall(&commons->setbacks, READ_OUTAGE, &build->remote.outage) < 0)
		return 0;
	if (build->lane != LANE_BUCKET)
		return build_move(build, LANE_BUCKET);

	uint64_t asked_ms = monotonic_ms();
	SCOPED(consultation) c = {build, product, .fetcher = {0}};
	int r = take_best(&c);
	build->remote.consulted = true;
	build->remote.took_part = r > 0;
	if (r == -ECANCELED)
		return fail(&build->error, ECANCELED, "%s", c.error.message);
	if (r < 0) {
		note_outage(commons, READ_OUTAGE, asked_ms, &c.error);
		build->remote.outage = c.error;
		return 0;
	}
	tally_add(commons, r ? TALLY_BUCKET_HITS : TALLY_BUCKET_MISSES, 1);
	if (!r)
		note_miss(build, key, product_best(product));
	return 0;
}

/* ---- Writing ---- */

static int upload(struct commons *commons, const char *area, struct stored_part *const *parts,
		  size_t count, struct symd_error *err)
{
	SCOPED(helper) fetcher = {0};
	int r = fetcher_start_bucket(&fetcher, commons, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		SCOPED(buffer) key = {0};
		append_key(&key, area, parts[i]->part->build_id, parts[i]->part->header);
		r = ask(&fetcher, PACKET_PUT, &key, parts[i]->fd, NULL, err);
		tally_add(commons, TALLY_BUCKET_UPLOADS, r == 0);
	}
	return r;
}

int bucket_contribute(struct build *build)
{
	struct commons *commons = build->commons;
	struct product *product = &build->products[0];
	if (!commons->config->bucket || !product->made_shared ||
	    setback_recall(&commons->setbacks, READ_OUTAGE, NULL) < 0 ||
	    setback_recall(&commons->setbacks, WRITE_OUTAGE, NULL) < 0)
		return 0;
	if (build->lane != LANE_BUCKET)
		return build_move(build, LANE_BUCKET);

	struct symd_error err;
	uint64_t asked_ms = monotonic_ms();
	int r = upload(commons, BUCKET_CACHE, &product->shared, 1, &err);
	if (r < 0 && r != -ECANCELED)
		note_outage(commons, WRITE_OUTAGE, asked_ms, &err);
	return 0;
}

int bucket_publish(struct commons *commons, struct stored_part *const *parts, size_t count,
		   struct symd_error *err)
{
	int r = upload(commons, BUCKET_PUBLISHED, parts, count, err);
	if (r < 0)
		return fail_within(err, r, "cannot write to the bucket");
	for (size_t i = 0; i < count; i++) {
		const struct part *part = parts[i]->part;
		setback_note(&commons->setbacks, miss_key(part->build_id, part->header->kind, NULL),
			     &(struct symd_error){0}, 0);
	}
	return 0;
}
