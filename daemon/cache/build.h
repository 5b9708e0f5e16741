/* The state of a build, which is the blocking half of a job: it finds parts in the cache or the
 * bucket, and has the indexer make those that are missing. It shares nothing with the event loop.
 */
#pragma once

#include "base/io.h"
#include "daemon/cache/disk/store.h"
#include "daemon/cache/early.h"
#include "daemon/cache/inputs.h"
#include "daemon/common/loop.h"

/* Fingerprints of the files that a conversion had. The same files would give the same result. */
struct fingerprints {
	uint64_t offered; /* by the user */
	uint64_t local;   /* in the debug directories, or downloaded */
};

/* One part that a build is after. */
struct build_target {
	enum part_kind kind;
	struct stored_part *own;    /* the user's best, or NULL */
	struct stored_part *shared; /* likewise */
	struct fingerprints tried;  /* the last conversion, by this build or before it */
	bool converted;             /* this build has run a conversion */
	bool complete;              /* of a new file: the part needs no build of its own */
	bool has_local_files;       /* which may be replaced at any time */
	bool made_shared;           /* this build has converted `shared` */
	struct buffer sources;      /* of a conversion that gave no part */
};

/* What a build has had of the bucket and of debuginfod. */
struct remote_progress {
	bool consulted;
	bool took_part;
	bool downloaded;
	unsigned download_rounds;
	struct symd_error outage; /* of a source that could not be asked; else its code is 0 */
};

#define MAX_TARGETS 2

struct build {
	struct globals *globals;
	owner_id uid;
	struct buffer build_id;
	struct code_fingerprint code; /* as far as it is known; parts and files must match it */
	bool has_rivals;              /* other code has the build id too */
	bool is_ambiguous;            /* and nothing says which is meant */
	bool is_routine;              /* only the daemon's own files can have changed */
	struct offered_files offered;
	struct stored_part *parent; /* when the target is a companion */
	struct build_target targets[MAX_TARGETS];
	size_t target_count;

	struct remote_progress remote;

	enum pool_id pool;
	enum pool_id next_pool; /* after BUILD_MOVED */
	bool in_memory;         /* the disk is full */
	bool ran_indexer;
	bool lacks_dwarf; /* the file that was identified does */
	uint64_t lock_deadline_ms;
	atomic_uint percent_done; /* the loop may use this and the next meanwhile */
	struct early_queue early;
	struct symd_error error;
};

enum {
	/* A step returns this when the work needs another pool's threads. The build starts over
	 * there. */
	BUILD_MOVED = 1,
	/* A conversion is due, and not all offered files are open. */
	BUILD_NEEDS_FILES,
};

static inline int build_move(struct build *build, enum pool_id pool)
{
	build->next_pool = pool;
	return BUILD_MOVED;
}

/* Whoever holds a lock may be a stopped daemon. So a build waits for locks until --job-timeout
 * after it asked for its first, and then does without. */
static inline uint64_t build_lock_deadline_ms(struct build *build)
{
	if (!build->lock_deadline_ms)
		build->lock_deadline_ms = monotonic_ms() + build->globals->config->job_timeout_ms;
	return build->lock_deadline_ms;
}

/* Whether the same build might well succeed a moment later. */
bool build_failure_is_transient(int r);

/* Whether `shared` is a shared part of other code than the user's `own`. A debug file alone does
 * not always tell, so this may come out only when the user's binary is converted. Accepts NULLs. */
bool part_refutes(const struct stored_part *own, const struct stored_part *shared);

/* The better of the user's part and the shared one, or NULL. */
struct stored_part *target_best(const struct build_target *target);

/* Whether the target lacks nothing that it knows of. */
bool target_is_final(const struct build *build, const struct build_target *target);

/* Empties the targets, which keep their kinds. */
void build_clear_targets(struct build *build);
void build_clear(struct build *build);
