#include "daemon/uploads/changes.h"

#include <sys/random.h>

#include "base/io.h"

#define FOLDER "changes/"
#define SHARD_COUNT 256
#define PAUSE_MS (CHANGES_NOTICED_MS / 2)
/* symd-fetch keeps its connection between listings, but also their strings. */
#define LISTINGS_PER_FETCHER 600
/* An old symbol file has only so much of its build id. */
#define HASHED_ID_SIZE 16

struct changes {
	struct globals *globals;
	pthread_t thread;
	_Atomic uint64_t versions[SHARD_COUNT];
	_Atomic uint64_t own_counts[SHARD_COUNT]; /* of this daemon's announcements */
	_Atomic uint64_t listed_ms;               /* when the last listing to end began */

	pthread_mutex_t mutex;
	struct symd_error failure; /* of that listing; else its code is 0 */
};

static size_t shard_of(const char *tenant, struct bytes build_id)
{
	uint64_t id = hash_bytes(build_id.data, MIN(build_id.size, HASHED_ID_SIZE));
	return (owner_of_tenant(tenant) + id) % SHARD_COUNT;
}

static uint64_t shard_stamp(const struct changes *changes, size_t shard)
{
	return changes->versions[shard] + changes->own_counts[shard];
}

uint64_t changes_stamp(const struct changes *changes, const char *tenant, struct bytes build_id)
{
	return shard_stamp(changes, shard_of(tenant, build_id)) +
	       shard_stamp(changes, shard_of(COMMON_TENANT, build_id));
}

int changes_announce(struct objects *objects, const char *tenant, struct bytes build_id)
{
	size_t shard = shard_of(tenant, build_id);
	struct changes *changes = objects->globals->changes;
	if (changes)
		changes->own_counts[shard]++;

	char key[sizeof(FOLDER "00")];
	snprintf(key, sizeof(key), FOLDER "%02zx", shard);
	uint8_t chance[16];
	if (getrandom(chance, sizeof(chance), 0) < 0)
		return fail_errno(objects->err, "cannot get random bytes");
	return objects_put_bytes(objects, key, bytes_of(chance, sizeof(chance)));
}

bool changes_are_overdue(const struct changes *changes)
{
	return monotonic_ms() > changes->listed_ms + CHANGES_NOTICED_MS;
}

int changes_check(struct changes *changes, struct symd_error *err)
{
	pthread_mutex_lock(&changes->mutex);
	int r = changes->failure.code ? fail(err, FETCH_OUTAGE, "%s", changes->failure.message) : 0;
	pthread_mutex_unlock(&changes->mutex);
	return r;
}

static void note_outcome(struct changes *changes, int r, const struct symd_error *err)
{
	if (r < 0 && r != -ECANCELED && changes_check(changes, NULL) == 0)
		log_line(&changes->globals->logger, LOG_WARNING, "cannot watch the uploads: %s",
			 err->message);
	pthread_mutex_lock(&changes->mutex);
	changes->failure = r < 0 ? *err : (struct symd_error){0};
	pthread_mutex_unlock(&changes->mutex);
}

static void list_versions(struct changes *changes, struct objects *objects)
{
	uint64_t began_ms = monotonic_ms();
	AUTO_FREE object_array listed = {0};
	int r = objects_list(objects, FOLDER, "", 2 * (size_t)SHARD_COUNT, &listed);
	uint64_t versions[SHARD_COUNT] = {0};
	ARRAY_FOREACH(object, &listed)
		versions[strtoul(object->key + strlen(FOLDER), NULL, 16) % SHARD_COUNT] =
			object->version;
	for (size_t i = 0; r == 0 && i < SHARD_COUNT; i++)
		changes->versions[i] = versions[i];
	arena_reset(&objects->strings);
	note_outcome(changes, r, objects->err);
	changes->listed_ms = began_ms;
}

static void *watch(void *context)
{
	struct changes *changes = context;
	pthread_setname_np(pthread_self(), "uploads");
	struct symd_error err;
	SCOPED(objects) objects = {.globals = changes->globals, .err = &err};
	unsigned count = 0;
	do {
		list_versions(changes, &objects);
		if (++count % LISTINGS_PER_FETCHER == 0)
			objects_clear(&objects);
	} while (wait_unless_stopping(changes->globals, -1, PAUSE_MS, NULL) == 0);
	return NULL;
}

int changes_watch(struct globals *globals, struct symd_error *err)
{
	if (globals->changes)
		return 0;
	AUTO_FREE struct changes *changes = calloc(1, sizeof(*changes));
	if (!changes)
		return fail_memory(err, "starting a thread");
	changes->globals = globals;
	/* Until the first listing, no stamp may equal one that an earlier daemon has recorded. */
	for (size_t i = 0; i < SHARD_COUNT; i++)
		changes->versions[i] = wall_clock_us();
	pthread_mutex_init(&changes->mutex, NULL);
	errno = pthread_create(&changes->thread, NULL, watch, changes);
	if (errno)
		return fail_errno(err, "cannot start a thread");
	globals->changes = MOVE(changes);
	return 0;
}

void changes_stop(struct globals *globals)
{
	struct changes *changes = globals->changes;
	if (changes)
		pthread_join(changes->thread, NULL);
	globals->changes = NULL;
	free(changes);
}
