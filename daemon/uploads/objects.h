/* Where uploads are kept: under uploads/v1/ in the bucket, or else in the state directory. Both are
 * used as S3 is, with keys for paths. These functions block. */
#pragma once

#include "daemon/cache/disk/store.h"
#include "daemon/cache/helper.h"
#include "daemon/common/loop.h"

struct object {
	const char *key;
	uint64_t size;
	uint64_t time_s;  /* when it was written */
	uint64_t version; /* changes when it is written with other contents */
};

typedef ARRAY(struct object) object_array;

/* Set the first two. A bucket that cannot be asked fails with FETCH_OUTAGE. */
struct objects {
	struct globals *globals;
	struct symd_error *err;
	struct arena strings; /* of what was listed */
	struct helper fetcher;
};

/* It can be used again afterwards. */
void objects_clear(struct objects *objects);

static inline enum pool_id objects_pool(const struct globals *globals)
{
	return globals->config->bucket ? POOL_BUCKET : POOL_DISK;
}

/* Appends the first `limit` objects whose keys start with `prefix` and sort after `after`. */
int objects_list(struct objects *objects, const char *prefix, const char *after, size_t limit,
		 object_array *out);

/* Opens a draft from which objects_put() can make an object. */
int objects_open_draft(struct globals *globals, struct draft *draft, struct symd_error *err);
/* The object appears whole or not at all. Success means that it is stored for good. */
int objects_put(struct objects *objects, const char *key, struct draft *draft);
int objects_put_bytes(struct objects *objects, const char *key, struct bytes contents);

/* For the state directory: returns a descriptor. */
int objects_open(struct objects *objects, const char *key);
/* For the bucket: writes the object to `fd`. */
int objects_download(struct objects *objects, const char *key, int fd);

/* One that is absent is no failure. */
int objects_delete(struct objects *objects, const char *key);
