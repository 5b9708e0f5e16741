/* Whose a part, a job or a budget is: a uid's, or one of those below. */
#pragma once

#include <sys/types.h>

#include "base/hash.h"

typedef uint64_t owner_id;

/* The owner of what came of the daemon's own sources. No process has this uid. */
#define SHARED_OWNER ((uid_t)-1)
/* The owner of parts that are to replace a publication, and so are built on no shared part. This
 * uid is reserved too, for NFS's anonymous user. */
#define STAGING_OWNER ((uid_t)-2)

/* A tenant is to HTTP what a uid is to the socket. The tokens that name none are this one. */
#define COMMON_TENANT ""

/* The administrator chooses the names, so their hashes do not collide by design. */
static inline owner_id owner_of_tenant(const char *name)
{
	return hash_bytes(name, strlen(name)) | (uint64_t)1 << 63;
}

static inline bool owner_is_tenant(owner_id owner)
{
	return owner >> 63;
}
