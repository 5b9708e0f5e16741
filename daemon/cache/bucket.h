/* The S3 bucket, through which daemons share finished parts. These functions block. */
#pragma once

#include "daemon/cache/build.h"

/* Steps of a build. They may return BUILD_MOVED, and fail only with ECANCELED: any other
 * trouble is logged, and the build goes on without the bucket. */

/* Puts the bucket's best part in the target, if that is better. */
int bucket_consult(struct build *build);
/* Like aliases_list(). A bucket that cannot be asked adds nothing. */
void bucket_list_alias(struct globals *globals, const char *alias, struct buffer *names);

/* Has the next build ask for this part, though it was missing a moment ago. */
void bucket_forget_miss(struct globals *globals, const struct part *part);

/* Uploads the shared part, if this build has made it. */
int bucket_contribute(struct build *build);

/* Uploads a module's `count` parts, given by kind, to the published area, and reads them back. If
 * they `replace`, the module's other objects are then deleted, in both areas. */
int bucket_publish(struct globals *globals, struct stored_part *const *parts, size_t count,
		   bool replace, struct symd_error *err);

/* Deletes a module's objects in both areas. Returns how many of them were published. Fails with
 * EEXIST if those are not of `code`. */
int bucket_withdraw(struct globals *globals, struct bytes build_id,
		    const struct code_fingerprint *code, struct symd_error *err);
