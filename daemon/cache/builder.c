#include "daemon/cache/builder.h"

#include "daemon/cache/bucket.h"
#include "daemon/cache/conversion.h"
#include "daemon/cache/disk/published.h"
#include "daemon/cache/seen.h"

#define QUICK_TIMEOUT_MS 5000
#define QUICK_NICENESS 2
#define SLOW_NICENESS 10
#define MAX_TRIES 3

static uint64_t indexer_timeout_ms(const struct build *build)
{
	uint64_t timeout_ms = build->globals->config->job_timeout_ms;
	return build->pool == POOL_SLOW ? timeout_ms : MIN(timeout_ms, QUICK_TIMEOUT_MS);
}

static int start_indexer(struct build *build, owner_id owner, struct indexer *indexer)
{
	if (owner != SHARED_OWNER)
		indexer->offered = build->offered;
	indexer->percent_done = &build->percent_done;

	if (!build->ran_indexer)
		counter_add(build->globals, COUNTER_JOBS, 1);
	build->ran_indexer = true;
	return indexer_start(indexer, build->globals, indexer_timeout_ms(build),
			     build->pool == POOL_SLOW ? SLOW_NICENESS : QUICK_NICENESS,
			     &build->error);
}

/* Runs `step` again after a failure that says nothing about the files. */
static int run_with_retries(struct build *build, owner_id owner,
			    int (*step)(struct build *, owner_id))
{
	for (unsigned tries = 1;; tries++) {
		int r = step(build, owner);
		if (r == -ETIMEDOUT &&
		    indexer_timeout_ms(build) < build->globals->config->job_timeout_ms)
			return build_move(build, POOL_SLOW);
		if (tries == MAX_TRIES || (r != -EINTR && r != -ESTALE && r != -ENOSPC))
			return r;

		build->in_memory |= r == -ENOSPC;
		log_line(&build->globals->logger, LOG_WARNING, "%s; trying again%s",
			 build->error.message, build->in_memory ? " in memory" : "");
	}
}

static uint64_t local_files(const struct build *build, const struct build_target *target)
{
	return fingerprint_local(build->globals->config, buffer_bytes(&build->build_id),
				 part_of(target_best(target)));
}

/* Damage can go unnoticed, so a part is the last word only on the files that it was weighed
 * against. */
static bool is_settled(const struct build *build, const struct build_target *target)
{
	return target_is_final(build, target) &&
	       (build->parent ||
		seen_has_all(build, target_best(target)->part, local_files(build, target)));
}

static void settle(const struct build *build, const struct build_target *target)
{
	if (!build->parent && target_is_final(build, target))
		seen_add_all(build, target_best(target)->part, target->tried.local);
}

static int convert_for(struct build *build, owner_id owner)
{
	struct build_target *target = &build->targets[0];
	SCOPED(conversion) conversion = conversion_of(build, target, owner);
	int r = conversion_begin(&conversion);
	if (r != 0 || is_settled(build, target))
		return r;

	SCOPED(buffer) key = {0};
	module_key_append(&key, buffer_bytes(&build->build_id), &build->code);
	if (key.failed)
		return fail_memory(&build->error, "starting a conversion");
	buffer_clear(&target->sources);
	SCOPED(indexer) indexer = {.sources = &target->sources};
	r = start_indexer(build, owner, &indexer);
	struct packet open = {.type = PACKET_OPEN_BUILD_ID, .text = buffer_bytes(&key)};
	if (r == 0 && !build->parent)
		r = indexer_ask(&indexer, &open, NULL, NULL, &build->error);
	if (r == 0)
		r = conversion_write(&conversion, &indexer);
	r = indexer_stop(&indexer, r, &build->error);
	return r != 0 ? r : conversion_commit(&conversion);
}

/* A companion is kept with its parent. */
static owner_id companion_owner(const struct build *build)
{
	return build->parent->shared ? SHARED_OWNER : build->uid;
}

static int look_in_cache(struct build *build, struct build_target *target)
{
	if (build->parent)
		return target_refresh(build, target, companion_owner(build));
	int r = target_refresh(build, target, build->uid);
	if (r < 0 || build->uid == SHARED_OWNER || build->uid == STAGING_OWNER)
		return r;
	return target_refresh(build, target, SHARED_OWNER);
}

static struct fingerprints take_fingerprints(const struct build *build,
					     const struct build_target *target)
{
	if (build->parent)
		return (struct fingerprints){.local = build->parent->part->header->checksum | 1};
	return (struct fingerprints){
		.offered = fingerprint_offered(build->offered),
		.local = local_files(build, target),
	};
}

/* DWARF_PARTS are made once for all users where
 * that can be done. The other parts take little time, and are better with the binary. */
static int convert(struct build *build, struct build_target *target, struct fingerprints now)
{
	if (build->parent)
		return run_with_retries(build, companion_owner(build), convert_for);

	bool has_own_inputs = build->uid != SHARED_OWNER && (now.offered || target->own);
	bool local_files_are_new =
		now.local && (now.local != target->tried.local || !target->shared);
	int r = 0;
	if (local_files_are_new && build->uid != STAGING_OWNER &&
	    ((PART_BIT(target->kind) & DWARF_PARTS) || !has_own_inputs))
		r = run_with_retries(build, SHARED_OWNER, convert_for);
	if (r == BUILD_MOVED || r == -ECANCELED || !has_own_inputs || is_settled(build, target))
		return r;
	return run_with_retries(build, build->uid, convert_for);
}

/* Converts if there are files that have not been tried. */
static int convert_new_files(struct build *build, struct build_target *target)
{
	struct fingerprints now = take_fingerprints(build, target);
	target->has_local_files = now.local && !build->parent;
	if (is_settled(build, target)) {
		target->tried = now;
		return 0;
	}

	bool has_new_files = (now.offered && now.offered != target->tried.offered) ||
			     (now.local && now.local != target->tried.local);
	bool has_nothing_to_try =
		(!now.offered && !now.local) || (target->converted && !has_new_files);
	if (has_nothing_to_try && !target_best(target))
		return fail(&build->error, ENOENT, "the daemon has no file with this build id");
	if (!has_new_files)
		return 0;
	for (size_t i = 0; i < build->offered.count; i++)
		if (build->offered.items[i]->fd < 0)
			return BUILD_NEEDS_FILES;
	if (build->pool != POOL_QUICK && build->pool != POOL_SLOW)
		return build_move(build, POOL_QUICK);

	int r = convert(build, target, now);
	if (r != BUILD_MOVED) {
		target->tried = now;
		target->converted = true;
	}
	if (r == 0 || r == -ENOENT)
		settle(build, target);
	return r;
}

static struct variant find_cached(const struct build *build, owner_id owner,
				  const struct code_fingerprint *code)
{
	SCOPED(buffer) folder = {0};
	store_module_path(build->globals->config, owner, buffer_bytes(&build->build_id), &folder);
	return variant_find(buffer_text(&folder), PART_SYMBOLS, code);
}

/* Breakpad's parts answer only for want of others. */
static void learn_code(struct code_fingerprint *code, const struct variant *variant)
{
	if (!code_is_known(code) && !code_is_breakpad(&variant->code))
		*code = variant->code;
}

/* Learns whether other code has the build id. A bare one stands for the code that is published
 * under it, or else for the only code that is cached. */
static void survey_variants(struct build *build)
{
	bool is_bare = !code_is_known(&build->code);
	if (build->parent || build->uid == STAGING_OWNER ||
	    (!is_bare && build->targets[0].kind != PART_SYMBOLS))
		return;

	struct part_key key = {.build_id = buffer_bytes(&build->build_id), .code = build->code};
	struct variant published = published_find(build->globals, &key);
	if (is_bare)
		learn_code(&key.code, &published);
	struct variant own = find_cached(build, build->uid, &key.code);
	learn_code(&key.code, &own);
	struct variant shared = find_cached(build, SHARED_OWNER, &key.code);
	learn_code(&key.code, &shared);

	build->has_rivals |= published.has_rivals || own.has_rivals || shared.has_rivals;
	build->is_ambiguous = is_bare && !published.exists && build->has_rivals;
	if (!build->is_ambiguous)
		build->code = key.code;
}

static int consult_bucket(struct build *build)
{
	int r = bucket_consult(build);
	if (r != 0 || !build->is_ambiguous)
		return r;
	if (!build->remote.took_part)
		return fail(
			&build->error, ENOTUNIQ,
			"several files with different code have this build id; give the file, or "
			"publish one of them");
	build->code = build->targets[0].shared->part->origin.code;
	build->is_ambiguous = false;
	return 0;
}

/* Each step does nothing if it has been done, so the build can start over in any pool. */
int build_part(struct build *build)
{
	struct build_target *target = &build->targets[0];
	target->has_local_files = build->is_routine;
	if (build->is_routine && target_best(target) &&
	    local_files(build, target) == target->tried.local)
		return 0;

	survey_variants(build);
	int r = look_in_cache(build, target);
	if (r == 0)
		r = consult_bucket(build);
	if (r == 0)
		r = convert_new_files(build, target);
	/* A download may yet bring the file that is lacking. */
	if (r != 0 && r != -ENOENT)
		return r;

	int fetched = downloads_fetch_missing(build);
	if (fetched != 0)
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
		.type = PACKET_OPEN_FILE,
		.text = bytes_of(file->name, strlen(file->name)),
		.fds = {file->fd},
		.fd_count = 1,
	};
	int64_t has_dwarf = true;
	int r = indexer_lend(indexer, file->fd, false, &build->error);
	if (r == 0)
		r = indexer_ask(indexer, &open, &has_dwarf, &build->build_id, &build->error);
	if (r < 0)
		return r;

	build->lacks_dwarf = !has_dwarf;
	if (build->build_id.failed)
		return fail_memory(&build->error, "identifying a file");
	build->build_id.size = module_key_split(buffer_bytes(&build->build_id), &build->code).size;
	if (build->build_id.size == 0 || build->build_id.size > BUILD_ID_MAX_SIZE)
		return fail(&build->error, ENOEXEC, "%s has a build id of %zu bytes", file->name,
			    build->build_id.size);
	return 0;
}

static int write_target(struct conversion *conversion, struct indexer *indexer)
{
	struct build *build = conversion->build;
	struct build_target *target = conversion->target;
	int r = look_in_cache(build, target);
	if (r < 0 || is_settled(build, target))
		return r;

	target->tried = take_fingerprints(build, target);
	target->converted = true;
	indexer->sources = &target->sources;
	r = conversion_begin(conversion);
	if (r != 0 || is_settled(build, target))
		return r;
	return conversion_write(conversion, indexer);
}

/* A target that fails here is left to a build of its own, which knows how to go on. */
static int make_targets(struct build *build, struct indexer *indexer)
{
	struct conversion conversions[MAX_TARGETS];
	size_t count = build->target_count, written = 0;
	for (size_t i = 0; i < count; i++)
		conversions[i] = conversion_of(build, &build->targets[i], build->uid);
	while (written < count && write_target(&conversions[written], indexer) == 0)
		written++;

	int r = indexer_stop(indexer, 0, &build->error);
	for (size_t i = 0; i < count; i++) {
		build->targets[i].complete =
			r == 0 && i < written && conversion_commit(&conversions[i]) == 0;
		if (build->targets[i].complete && build->targets[i].converted)
			settle(build, &build->targets[i]);
		conversion_clear(&conversions[i]);
	}
	return r;
}

static int identify_for(struct build *build, owner_id owner)
{
	buffer_clear(&build->build_id);
	build_clear_targets(build);

	SCOPED(indexer) indexer = {.sources = &build->targets[0].sources};
	int r = start_indexer(build, owner, &indexer);
	if (r == 0)
		r = open_file(build, &indexer);
	return r < 0 ? indexer_stop(&indexer, r, &build->error) : make_targets(build, &indexer);
}

int build_identify(struct build *build)
{
	return run_with_retries(build, build->uid, identify_for);
}
