/* The S3 bucket, through which daemons share finished parts. These functions block.
 *
 *   AREA/v1/BUILD_ID/KIND/rREVISION-iINPUTS-wWANTED-CHECKSUM
 *
 * A name says enough to choose the best part without reading any, and stands for one content, so
 * writers need no lock. The checksum of a companion's name is its parent's. */
#pragma once

#include "daemon/cache/build.h"

#define BUCKET_PUBLISHED "published" /* data */
#define BUCKET_CACHE "cache"         /* what daemons have built, and could build again */

/* Steps of a build. They may return BUILD_MOVED, and fail only with ECANCELED: any other
 * trouble is logged, and the build goes on without the bucket. */

/* Puts the bucket's best part in the target, if that is better. */
int bucket_consult(struct build *build);
/* Uploads the shared part, if this build has made it. */
int bucket_contribute(struct build *build);

/* Uploads `count` parts to the published area, in order. */
int bucket_publish(struct globals *globals, struct stored_part *const *parts, size_t count,
		   struct symd_error *err);
