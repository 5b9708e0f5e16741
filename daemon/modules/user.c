#include "daemon/modules/user.h"

/* Linux allows a process 65,530 mappings by default. */
#define MAX_PARTS 32768
#define MAX_UPLOADS 64

void users_set_limits(struct users *users, const struct config *config, uint64_t descriptor_limit)
{
	uint64_t *limits = users->limits;
	uint64_t eighth = MAX(descriptor_limit / 8, 1);

	limits[RESOURCE_CONNECTIONS] = MIN(config->user_connections, eighth);
	limits[RESOURCE_BATCHES] = 2 * config->threads + 2;
	limits[RESOURCE_QUEUED_BYTES] = config->user_bytes;
	limits[RESOURCE_FILES] = 3 * eighth;
	limits[RESOURCE_HELD_FILES] = 2 * eighth;
	limits[RESOURCE_KNOWN_FILES] = 2 * config->max_modules;
	limits[RESOURCE_UPLOADS] = MAX_UPLOADS;
	limits[RESOURCE_MODULES] = config->max_modules;
	limits[RESOURCE_PARTS] = MIN(3 * eighth, MAX_PARTS);
	limits[RESOURCE_MAPPED_BYTES] = config->max_mapped;
}

struct user *user_get(struct users *users, owner_id uid)
{
	struct user *user;
	LIST_FOREACH(user, &users->list, link)
		if (user->uid == uid)
			return user;

	user = malloc(sizeof(*user));
	if (!user)
		return NULL;
	*user = (struct user){
		.users = users,
		.uid = uid,
		.modules = TAILQ_HEAD_INITIALIZER(user->modules),
		.known_files = TAILQ_HEAD_INITIALIZER(user->known_files),
		.tickets = TAILQ_HEAD_INITIALIZER(user->tickets),
	};
	LIST_INSERT_HEAD(&users->list, user, link);
	return user;
}

struct user *user_get_tenant(struct users *users, const char *name)
{
	struct user *user = user_get(users, owner_of_tenant(name));
	/* Threads read the name. */
	if (user && *name && !*user->tenant)
		memcpy(user->tenant, name, strnlen(name, TENANT_MAX_LENGTH));
	return user;
}

void users_forget_idle(struct users *users)
{
	static const uint64_t nothing[RESOURCE_COUNT];
	for (struct user *user = LIST_FIRST(&users->list), *next; user; user = next) {
		next = LIST_NEXT(user, link);
		if (memcmp(user->used, nothing, sizeof(nothing)) == 0) {
			LIST_REMOVE(user, link);
			free(user);
		}
	}
}

void user_charge(struct user *user, enum resource resource, int64_t amount)
{
	user->used[resource] += (uint64_t)amount;
	user->users->used[resource] += (uint64_t)amount;
}

void user_set_queued(struct user *user, size_t *charged, size_t bytes)
{
	user_charge(user, RESOURCE_QUEUED_BYTES, (int64_t)bytes - (int64_t)*charged);
	*charged = bytes;
}

void user_disconnect(struct user *user)
{
	user_charge(user, RESOURCE_CONNECTIONS, -1);
	callback_run(user->users->on_disconnect);
}

void user_submit(struct user *user, enum pool_id pool, struct task *task)
{
	task->owner = user->uid;
	loop_submit(user->users->loop, pool, task);
}

bool user_exceeds(const struct user *user, enum resource resource)
{
	return user->used[resource] > user->users->limits[resource];
}

struct user *user_to_trim(struct users *users, enum resource resource)
{
	if (users->used[resource] <= users->limits[resource])
		return NULL;

	struct user *user, *heaviest = NULL;
	LIST_FOREACH(user, &users->list, link)
		if (!heaviest || user->used[resource] > heaviest->used[resource])
			heaviest = user;
	return heaviest;
}

const char *user_describe(const struct user *user, struct buffer *out)
{
	if (owner_is_tenant(user->uid))
		buffer_printf(out, "%s%s", *user->tenant ? "tenant " : "HTTP", user->tenant);
	else
		buffer_printf(out, "uid %d", (int)user->uid);
	return buffer_text(out);
}

bool user_is_administrator(const struct user *user)
{
	return user->uid == 0 || user->uid == geteuid() || user->uid == STAGING_OWNER;
}

bool user_may_see(const struct user *user, owner_id owner)
{
	return owner == user->uid || owner == SHARED_OWNER || user_is_administrator(user);
}
