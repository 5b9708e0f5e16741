#include "daemon/cache/build.h"

#include "daemon/cache/bucket.h"
#include "daemon/cache/conversion.h"
#include "daemon/cache/downloads.h"

#define QUICK_TIMEOUT_MS 5000
#define QUICK_NICENESS 2
#define SLOW_NICENESS 10
#define MAX_TRIES 3

static struct indexer indexer_of(struct build *build, struct product *product, uid_t owner)
{
	struct indexer indexer = {
		.supply = {.config = build->commons->config, .sources = &product->sources},
		.percent_done = &build->percent_done,
	};
	if (owner != SHARED_OWNER)
		indexer.supply.offered = build->offered;
	return indexer;
}

static uint64_t lane_timeout_ms(const struct build *build)
{
	uint64_t timeout_ms = build->commons->config->job_timeout_ms;
	return build->lane == LANE_SLOW ? timeout_ms : MIN(timeout_ms, QUICK_TIMEOUT_MS);
}

static int start_indexer(struct build *build, struct indexer *indexer)
{
	if (!build->ran_indexer)
		tally_add(build->commons, TALLY_JOBS, 1);
	build->ran_indexer = true;
	return indexer_start(indexer, build->commons, lane_timeout_ms(build),
			     build->lane == LANE_SLOW ? SLOW_NICENESS : QUICK_NICENESS,
			     &build->error);
}

/* Runs `step` again after a mishap that says nothing about the files. */
static int persist(struct build *build, uid_t owner, int (*step)(struct build *, uid_t))
{
	for (unsigned tries = 1;; tries++) {
		int r = step(build, owner);
		if (r == -ETIMEDOUT &&
		    lane_timeout_ms(build) < build->commons->config->job_timeout_ms)
			return BUILD_NEEDS_NEXT_LANE;
		if (tries == MAX_TRIES || (r != -EINTR && r != -ESTALE && r != -ENOSPC))
			return r;

		build->in_memory |= r == -ENOSPC;
		log_line(&build->commons->logger, LOG_WARNING, "%s; trying again%s",
			 build->error.message, build->in_memory ? " in memory" : "");
	}
}

bool build_failure_is_transient(int r)
{
	return r == -EINTR || r == -ESTALE || r == -ENOSPC || r == -ECHILD || r == -EMFILE ||
	       r == -ENFILE || r == -ENOMEM;
}

static int open_build_id(struct build *build, struct indexer *indexer)
{
	struct packet open = {.type = PACKET_OPEN_BUILD_ID, .text = buffer_bytes(&build->build_id)};
	int64_t r = indexer_ask(indexer, &open, NULL, &build->error);
	return r < 0 ? (int)r : 0;
}

static int convert_for(struct build *build, uid_t owner)
{
	struct product *product = &build->products[0];
	SCOPED(conversion) conversion = conversion_of(build, product, owner);
	int r = conversion_begin(&conversion);
	if (r <= 0)
		return r;

	buffer_clear(&product->sources);
	SCOPED(indexer) indexer = indexer_of(build, product, owner);
	r = start_indexer(build, &indexer);
	if (r == 0 && !build->parent)
		r = open_build_id(build, &indexer);
	if (r == 0)
		r = conversion_write(&conversion, &indexer);
	r = indexer_stop(&indexer, r, &build->error);
	return r < 0 ? r : conversion_commit(&conversion);
}

/* A companion is kept with its parent. */
static uid_t companion_owner(const struct build *build)
{
	return build->parent->shared ? SHARED_OWNER : build->uid;
}

static int look_in_cache(struct build *build, struct product *product)
{
	if (build->parent)
		return product_refresh(build, product, companion_owner(build));
	int r = product_refresh(build, product, build->uid);
	if (r < 0 || build->uid == SHARED_OWNER || product_is_final(build, product))
		return r;
	return product_refresh(build, product, SHARED_OWNER);
}

static struct attempt survey(const struct build *build, const struct product *product)
{
	if (build->parent)
		return (struct attempt){.own = build->parent->part->header->checksum | 1};
	return (struct attempt){
		.offered = fingerprint_offered(build->offered),
		.own = fingerprint_own(build->commons->config, buffer_bytes(&build->build_id),
				       part_of(product_best(product))),
	};
}

/* Lines come whole from a debug file, and take long, so they are made once for all users where
 * that can be done. The other parts take little time, and are better with the binary. */
static int convert(struct build *build, struct product *product, struct attempt now)
{
	if (build->parent)
		return persist(build, companion_owner(build), convert_for);

	bool has_own_inputs = build->uid != SHARED_OWNER && (now.offered || product->own);
	bool own_files_are_new = now.own && (now.own != product->tried.own || !product->shared);
	int r = 0;
	if (own_files_are_new && (product->kind == PART_LINES || !has_own_inputs))
		r = persist(build, SHARED_OWNER, convert_for);
	if (r == BUILD_NEEDS_NEXT_LANE || r == -ECANCELED || !has_own_inputs ||
	    product_is_final(build, product))
		return r;
	return persist(build, build->uid, convert_for);
}

/* Converts if there are files that have not been tried. */
static int convert_news(struct build *build, struct product *product)
{
	if (product_is_final(build, product))
		return 0;

	struct attempt now = survey(build, product);
	bool has_news = (now.offered && now.offered != product->tried.offered) ||
			(now.own && now.own != product->tried.own);
	bool is_vain = (!now.offered && !now.own) || (product->attempted && !has_news);
	if (is_vain && !product_best(product))
		return fail(&build->error, ENOENT, "the daemon has no file with this build id");
	if (!has_news)
		return 0;
	if (build->lane != LANE_QUICK && build->lane != LANE_SLOW)
		return build_move(build, LANE_QUICK);

	int r = convert(build, product, now);
	if (r != BUILD_NEEDS_NEXT_LANE) {
		product->tried = now;
		product->attempted = true;
	}
	return r;
}

/* Each step does nothing if it has been done, so the build can start over in any lane. */
int build_part(struct build *build)
{
	struct product *product = &build->products[0];
	int r = look_in_cache(build, product);
	if (r == 0)
		r = bucket_consult(build);
	if (r == 0)
		r = convert_news(build, product);
	if (r < 0 && r != -ENOENT)
		return r;

	int fetched = downloads_supply(build);
	if (fetched < 0)
		return fetched;
	if (r == 0)
		return bucket_contribute(build);
	/* A client may remember that a module is unknown, so that is said only if it is certain. */
	if (build->remote.outage.code)
		build->error = build->remote.outage;
	return -build->error.code;
}

static int open_file(struct build *build, struct indexer *indexer)
{
	const struct offered_file *file = build->offered.items[0];
	struct packet open = {
		PACKET_OPEN_FILE, 0, bytes_of(file->name, strlen(file->name)), {file->fd}, 1};
	int64_t r = supply_lend(&indexer->supply, file, &build->error);
	if (r >= 0)
		r = indexer_ask(indexer, &open, &build->build_id, &build->error);
	if (r < 0)
		return (int)r;

	if (build->build_id.failed)
		return fail_memory(&build->error, "identifying a file");
	if (build->build_id.size == 0 || build->build_id.size > BUILD_ID_MAX_SIZE)
		return fail(&build->error, ENOEXEC, "%s has a build id of %zu bytes", file->name,
			    build->build_id.size);
	return 0;
}

static int write_by_the_way(struct conversion *conversion, struct indexer *indexer)
{
	struct build *build = conversion->build;
	struct product *product = conversion->product;
	int r = look_in_cache(build, product);
	if (r < 0 || product_is_final(build, product))
		return r;

	product->tried = survey(build, product);
	product->attempted = true;
	indexer->supply.sources = &product->sources;
	r = conversion_begin(conversion);
	return r <= 0 ? r : conversion_write(conversion, indexer);
}

static void products_clear(struct build *build)
{
	for (size_t i = 0; i < build->product_count; i++) {
		struct product *product = &build->products[i];
		stored_part_unref(product->own);
		stored_part_unref(product->shared);
		buffer_clear(&product->sources);
		*product = (struct product){.kind = product->kind};
	}
}

/* A product that fails here is left to a build of its own, which knows how to go on. */
static int make_products(struct build *build, struct indexer *indexer)
{
	struct conversion conversions[MAX_PRODUCTS];
	size_t count = build->product_count, written = 0;
	for (size_t i = 0; i < count; i++)
		conversions[i] = conversion_of(build, &build->products[i], build->uid);
	while (written < count && write_by_the_way(&conversions[written], indexer) == 0)
		written++;

	int r = indexer_stop(indexer, 0, &build->error);
	for (size_t i = 0; i < count; i++) {
		build->products[i].complete =
			r == 0 && i < written && conversion_commit(&conversions[i]) == 0;
		conversion_clear(&conversions[i]);
	}
	return r;
}

static int identify_for(struct build *build, uid_t owner)
{
	buffer_clear(&build->build_id);
	products_clear(build);

	SCOPED(indexer) indexer = indexer_of(build, &build->products[0], owner);
	int r = start_indexer(build, &indexer);
	if (r == 0)
		r = open_file(build, &indexer);
	return r < 0 ? indexer_stop(&indexer, r, &build->error) : make_products(build, &indexer);
}

int build_identify(struct build *build)
{
	return persist(build, build->uid, identify_for);
}

void build_clear(struct build *build)
{
	products_clear(build);
	stored_part_unref(build->parent);
	buffer_clear(&build->build_id);
}
