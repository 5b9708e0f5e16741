/* All that the daemon holds is held for one uid or tenant, and counted against it. */
#pragma once

#include <sys/queue.h>

#include "base/buffer.h"
#include "daemon/common/loop.h"
#include "daemon/common/owner.h"

#define TENANT_MAX_LENGTH 64

enum resource {
	/* A limit on these is for each user. */
	RESOURCE_CONNECTIONS,
	RESOURCE_REQUESTS,
	RESOURCE_BATCHES, /* requests that workers have */
	RESOURCE_QUEUED_BYTES,
	RESOURCE_FILES, /* descriptors from clients, until they are closed */
	RESOURCE_KNOWN_FILES,
	RESOURCE_UPLOADS,
	/* A limit on these is for all users together. */
	RESOURCE_HELD_FILES, /* descriptors from clients that modules keep */
	RESOURCE_MODULES,
	RESOURCE_PARTS, /* a descriptor and a mapping each */
	RESOURCE_MAPPED_BYTES,
	RESOURCE_JOBS,
	RESOURCE_COUNT,
};

struct user {
	struct users *users;
	owner_id uid;
	char tenant[TENANT_MAX_LENGTH + 1]; /* its name, if it is one */
	uint64_t used[RESOURCE_COUNT];
	size_t http_request_count; /* in flight */
	LIST_ENTRY(user) link;

	/* Search trees, and lists in which the least recently used comes first. */
	void *module_tree;
	TAILQ_HEAD(, module) modules;
	void *known_file_tree;
	TAILQ_HEAD(, known_file) known_files;

	TAILQ_HEAD(, throttle_ticket) tickets; /* connections that wait to send a large request */
};

struct users {
	struct loop *loop;
	struct callback on_progress;   /* a job has ended, or a file has been inspected */
	struct callback on_disconnect; /* a client has gone */

	LIST_HEAD(, user) list;
	uint64_t used[RESOURCE_COUNT];
	uint64_t limits[RESOURCE_COUNT]; /* 0 for none */
};

/* Divides `descriptor_limit` among the resources that take descriptors. */
void users_set_limits(struct users *users, const struct config *config, uint64_t descriptor_limit);

/* NULL when memory ran out. A user lasts while anything is charged to it. */
struct user *user_get(struct users *users, owner_id uid);
struct user *user_get_tenant(struct users *users, const char *name);
void users_forget_idle(struct users *users);

void user_charge(struct user *user, enum resource resource, int64_t amount);
/* Changes what one connection has queued, which `*charged` records, to `bytes`. */
void user_set_queued(struct user *user, size_t *charged, size_t bytes);
/* Takes back the charge for one connection, and reports that it has gone. */
void user_disconnect(struct user *user);

/* The `owner` of a task that is for one of the user's connections. Workers are shared out among
 * a uid's connections, and all else among users. */
static inline uint64_t user_share(const struct user *user, enum pool_id pool,
				  const void *connection)
{
	return pool == POOL_WORKERS && !owner_is_tenant(user->uid) ? (uintptr_t)connection
								   : user->uid;
}

/* Runs a task within the user's share of a pool. */
void user_submit(struct user *user, enum pool_id pool, struct task *task);

/* Whether the user alone has more than the limit. */
bool user_exceeds(const struct user *user, enum resource resource);
/* The user who has most, if all together have more than the limit; else NULL. */
struct user *user_to_trim(struct users *users, enum resource resource);

/* Such as "uid 1000" or "tenant ads". Appends it, and returns the text of `out`. */
const char *user_describe(const struct user *user, struct buffer *out);

/* Root, and the user who runs the daemon. */
bool user_is_administrator(const struct user *user);
/* Whether the user may learn what `owner` is working on. */
bool user_may_see(const struct user *user, owner_id owner);
