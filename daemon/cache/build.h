/* The blocking half of a job: finds parts in the cache or the bucket, and has the indexer make
 * those that are missing. A build runs straight down on one thread, and shares nothing with the
 * event loop. */
#pragma once

#include "daemon/cache/store.h"
#include "daemon/cache/supply.h"

/* Each lane has threads of its own, so that short work never waits behind long work. A build
 * starts over in another lane when it turns out to need what its own does not allow. */
enum lane {
	LANE_DISK,  /* no indexer */
	LANE_QUICK, /* small inputs, for a few seconds */
	LANE_SLOW,
	LANE_BUCKET, /* these two wait for servers, which fail independently */
	LANE_DOWNLOAD,
	LANE_COUNT,
};

/* Fingerprints of the files that a conversion had. The same files would give the same result. */
struct attempt {
	uint64_t offered;
	uint64_t own;
};

/* One part that a build is after. */
struct product {
	enum part_kind kind;
	struct stored_part *own;    /* the user's best, or NULL */
	struct stored_part *shared; /* likewise */
	struct attempt tried;       /* the last conversion, by this build or before it */
	bool attempted;             /* by this build */
	bool complete;              /* of a new file: the part needs no build of its own */
	bool made_shared;           /* this build has converted `shared` */
	struct buffer sources;      /* of an attempt that gave no part */
};

/* What a build has had of the bucket and of debuginfod. */
struct remote_progress {
	bool consulted;
	bool took_part;
	bool downloaded;
	unsigned download_rounds;
	struct symd_error outage; /* of a source that could not be asked; else its code is 0 */
};

#define MAX_PRODUCTS 2

struct build {
	struct commons *commons;
	uid_t uid;
	struct buffer build_id;
	struct offered_files offered;
	struct stored_part *parent; /* when the product is a companion */
	struct product products[MAX_PRODUCTS];
	size_t product_count;

	struct remote_progress remote;

	enum lane lane;
	enum lane next_lane; /* LANE_SLOW, unless build_move() has chosen another */
	bool in_memory;      /* the disk is full */
	bool ran_indexer;
	atomic_uint percent_done; /* the one field that the loop may read meanwhile */
	struct symd_error error;
};

#define BUILD_NEEDS_NEXT_LANE (-EAGAIN)

static inline int build_move(struct build *build, enum lane lane)
{
	build->next_lane = lane;
	return BUILD_NEEDS_NEXT_LANE;
}

/* Brings the one product up to date. Fails with ENOENT if there is neither a part nor a file to
 * make one from. Any part that it found is in the product even after a failure. */
int build_part(struct build *build);

/* Sets the empty build id from the one offered file, and in the same run of the indexer makes those
 * products that are quick to make. Fails only if the file cannot be identified. */
int build_identify(struct build *build);

/* Whether the same build might well succeed a moment later. */
bool build_failure_is_transient(int r);

/* The better of the user's part and the shared one, or NULL. */
struct stored_part *product_best(const struct product *product);

void build_clear(struct build *build);
