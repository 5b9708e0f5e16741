#include "daemon/cache/conversion.h"

#include "daemon/cache/disk/aliases.h"
#include "daemon/cache/disk/published.h"

/* Inputs that take a few tenths of a second. */
#define QUICK_INPUT_BYTES (48 * MIB)
#define QUICK_PARENT_BYTES (8 * MIB)
#define HUGE_FILE_BYTES (4 * QUICK_INPUT_BYTES)
#define QUICK_LOCK_WAIT_MS 500

static struct stored_part **place_of(struct build_target *target, owner_id owner)
{
	return owner == SHARED_OWNER ? &target->shared : &target->own;
}

static bool is_better(const struct build *build, const struct stored_part *stored,
		      const struct stored_part *old)
{
	if (build->parent)
		return !old && part_accompanies(stored->part, build->parent->part);
	return code_matches(&build->code, &stored->part->origin.code) &&
	       part_improves_on(stored->part, part_of(old));
}

static void consider(struct build *build, const struct part_key *key, struct stored_part *found,
		     struct stored_part **place)
{
	if (found && is_better(build, found, *place)) {
		stored_part_assign(place, found);
		store_note_use(build->globals, key);
		aliases_save(build->globals, key->owner, found->part);
		counter_add(build->globals, COUNTER_PARTS_OPENED, 1);
	}
}

int target_refresh(struct build *build, struct build_target *target, owner_id owner)
{
	if (build->is_ambiguous)
		return 0;
	/* A build can wait a long time for its pool or its lock. */
	if (target->own && !stored_part_is_intact(target->own))
		stored_part_unref(MOVE(target->own));
	if (target->shared && !stored_part_is_intact(target->shared))
		stored_part_unref(MOVE(target->shared));

	struct stored_part **place = place_of(target, owner);
	struct part_key key = conversion_of(build, target, owner).key;
	OWNED(stored_part) cached = NULL;
	int r = store_open(build->globals, &key, *place, &cached, &build->error);
	consider(build, &key, cached, place);
	if (r < 0 || owner != SHARED_OWNER)
		return MIN(r, 0);

	OWNED(stored_part) published = NULL;
	r = published_open(build->globals, &key, *place, &published, &build->error);
	consider(build, &key, published, place);
	return r;
}

struct conversion conversion_of(struct build *build, struct build_target *target, owner_id owner)
{
	return (struct conversion){
		.build = build,
		.target = target,
		.key = {.owner = owner,
			.build_id = buffer_bytes(&build->build_id),
			.code = build->parent ? build->parent->part->origin.code : build->code,
			.kind = target->kind},
		.lock = -1,
		.draft = DRAFT_NONE,
	};
}

void conversion_clear(struct conversion *conversion)
{
	draft_clear(&conversion->draft);
	close_owned(&conversion->lock);
}

/* Then no indexer need be started only to learn the cost. */
static bool is_plainly_slow(const struct conversion *conversion)
{
	struct offered_files offered = conversion->build->offered;
	for (size_t i = 0; (PART_BIT(conversion->key.kind) & DWARF_PARTS) && i < offered.count; i++)
		if (!offered.items[i]->lacks_dwarf &&
		    offered.items[i]->identity.size > HUGE_FILE_BYTES)
			return true;
	return false;
}

int conversion_begin(struct conversion *conversion)
{
	struct build *build = conversion->build;
	if (build->pool == POOL_QUICK && is_plainly_slow(conversion))
		return build_move(build, POOL_SLOW);

	/* Whoever holds the lock may take long, and the quick pool must not wait for that. */
	uint64_t last_ms = build_lock_deadline_ms(build);
	uint64_t until_ms = build->pool == POOL_QUICK
				    ? MIN(last_ms, monotonic_ms() + QUICK_LOCK_WAIT_MS)
				    : last_ms;
	int r = store_lock(build->globals, &conversion->key, until_ms, &conversion->lock,
			   &build->error);
	if (r == STORE_LOCK_BUSY && until_ms < last_ms)
		return build_move(build, POOL_SLOW);
	if (r == STORE_LOCK_BUSY)
		log_line(&build->globals->logger, LOG_WARNING,
			 "the lock of a %s part is held past --job-timeout, perhaps by a stopped "
			 "daemon; going on without it",
			 part_kind_name(conversion->key.kind));
	return r < 0 ? r : target_refresh(build, conversion->target, conversion->key.owner);
}

/* Nothing that came of a user's files may go into a shared part. */
static struct stored_part *previous_part(const struct conversion *conversion)
{
	return conversion->key.owner == SHARED_OWNER ? conversion->target->shared
						     : target_best(conversion->target);
}

/* The part that the indexer builds on, or NULL. If the user's and the shared one each lack
 * something of the other, it is the shared one: the user's files may still be at hand. */
static const struct stored_part *given_part(const struct conversion *conversion)
{
	const struct stored_part *previous = previous_part(conversion);
	const struct stored_part *shared = conversion->target->shared;
	if (conversion->build->parent)
		return conversion->build->parent;
	return shared && !part_refutes(previous, shared) &&
			       !inputs_cover(previous->part->header->inputs,
					     shared->part->header->inputs)
		       ? shared
		       : previous;
}

static int check_size(struct conversion *conversion, struct indexer *indexer)
{
	struct build *build = conversion->build;
	bool is_quick = build->pool != POOL_SLOW;
	if (build->parent)
		return is_quick && build->parent->part->header->size > QUICK_PARENT_BYTES
			       ? build_move(build, POOL_SLOW)
			       : 0;

	struct packet command = {.type = PACKET_COST, .value = conversion->key.kind};
	int64_t cost = 0;
	int r = indexer_ask(indexer, &command, &cost, NULL, &build->error);
	return is_quick && (uint64_t)cost > QUICK_INPUT_BYTES ? build_move(build, POOL_SLOW) : r;
}

/* Whether no other lines could prove better than these. The indexer weighs the files that it gets,
 * but for a shared part it gets none of the user's. */
static bool is_last_word(const struct conversion *conversion, const struct indexer *indexer)
{
	struct offered_files offered = conversion->build->offered;
	if (conversion->key.owner != SHARED_OWNER)
		return true;
	const struct part *own = part_of(conversion->target->own);
	if (own && (own->header->inputs & INPUT_DWARF))
		return false;
	for (size_t i = 0; i < offered.count; i++)
		if (offered.items[i]->role <= ROLE_DEBUG && !offered.items[i]->lacks_dwarf &&
		    !indexer_has_file(indexer, offered.items[i]))
			return false;
	return true;
}

/* The indexer has the module's files once it has told their cost. */
static void allow_questions(struct conversion *conversion, struct indexer *indexer)
{
	if (conversion->key.kind == PART_LINES && is_last_word(conversion, indexer))
		indexer->early = (struct early_exchange){.queue = &conversion->build->early,
							 .key = conversion->key};
}

int conversion_write(struct conversion *conversion, struct indexer *indexer)
{
	struct build *build = conversion->build;
	int r = check_size(conversion, indexer);
	if (r == 0)
		r = draft_open(build->globals, build->in_memory, &conversion->draft, &build->error);
	if (r != 0)
		return r;

	allow_questions(conversion, indexer);
	const struct stored_part *given = given_part(conversion);
	struct packet command = {
		.type = build->parent ? PACKET_DEMANGLE : PACKET_CONVERT,
		.value = conversion->key.kind,
		.fds = {conversion->draft.write_fd, given ? given->fd : -1},
		.fd_count = given ? 2 : 1,
	};
	return indexer_ask(indexer, &command, &conversion->written, NULL, &build->error);
}

int conversion_keep(struct conversion *conversion)
{
	struct build *build = conversion->build;
	struct build_target *target = conversion->target;
	OWNED(stored_part) stored = NULL;
	int r = draft_validate(&conversion->draft, &conversion->key, &stored, &build->error);
	/* A job that gave up waiting for the lock may have saved a part meanwhile. */
	if (r == 0)
		r = target_refresh(build, target, conversion->key.owner);
	const struct stored_part *previous = previous_part(conversion);
	if (r < 0 ||
	    !is_better(build, stored, part_refutes(stored, previous) ? target->own : previous))
		return r;

	if (target->sources.size)
		stored->sources = strdup(buffer_text(&target->sources));
	buffer_clear(&target->sources);
	code_complete(&conversion->key.code, &stored->part->origin.code);
	draft_save(build->globals, &conversion->draft, &conversion->key, stored);
	aliases_save(build->globals, conversion->key.owner, stored->part);
	stored_part_assign(place_of(target, conversion->key.owner), stored);
	conversion->kept = true;
	return 0;
}

int conversion_commit(struct conversion *conversion)
{
	struct build *build = conversion->build;
	const struct stored_part *given = given_part(conversion);
	if (given && !stored_part_is_intact(given))
		return fail(&build->error, ESTALE, "a part was damaged while it was being read");

	int r = conversion->written ? conversion_keep(conversion) : 0;
	if (r == -EBADMSG || r == -EPROTONOSUPPORT)
		return fail_within(&build->error, r, "the indexer wrote a bad part");
	if (conversion->kept) {
		conversion->target->made_shared |= conversion->key.owner == SHARED_OWNER;
		counter_add(build->globals, COUNTER_PARTS_BUILT, 1);
	}
	return r;
}
