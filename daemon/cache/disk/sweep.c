#include "daemon/cache/disk/sweep.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/file.h>
#include <time.h>

#include "base/io.h"
#include "base/sort.h"
#include "daemon/cache/disk/variants.h"

/* The cache leaves a twentieth of its disk free, or this much if that is less. */
#define MOST_RESERVED_BYTES (1024 * MIB)
#define STAT_BLOCK_SIZE 512

enum {
	LEVEL_OWNER = 1,
	LEVEL_MODULE,
	LEVEL_FILE
};

static bool add_module(struct cache_listing *listing, const FTSENT *entry, owner_id owner)
{
	const struct stat *st = entry->fts_statp;
	struct cached_module module = {
		.used_ms = (uint64_t)(st->st_mtim.tv_sec * 1000 + st->st_mtim.tv_nsec / 1000000),
		.owner = owner,
		.path = arena_string(&listing->paths, entry->fts_path, entry->fts_pathlen),
		.size = (uint64_t)st->st_blocks * STAT_BLOCK_SIZE,
	};
	return module.path && array_push(&listing->modules, module);
}

static void add_file(struct cached_module *module, const FTSENT *entry)
{
	module->size += (uint64_t)entry->fts_statp->st_blocks * STAT_BLOCK_SIZE;
	enum part_kind kind = variant_kind(entry->fts_name);
	if (kind != PART_KIND_COUNT)
		module->kinds |= PART_BIT(kind);
}

static FTS *walk_open(const char *path)
{
	char *roots[] = {(char *)path, NULL};
	return fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
}

int cache_list(const struct globals *globals, struct cache_listing *listing, struct symd_error *err)
{
	SCOPED(buffer) root = {0};
	FTS *walk = walk_open(store_root_path(globals, "", &root));
	if (!walk)
		return fail_errno(err, "cannot list %s", globals->config->cache_dir);

	bool ok = true;
	owner_id owner = SHARED_OWNER;
	for (FTSENT *entry; ok && (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_F && entry->fts_level == LEVEL_FILE &&
		    listing->modules.count)
			add_file(array_last(&listing->modules), entry);
		else if (entry->fts_info == FTS_D && entry->fts_level == LEVEL_MODULE)
			ok = add_module(listing, entry, owner);
		else if (entry->fts_level >= LEVEL_FILE ||
			 (entry->fts_level == LEVEL_OWNER &&
			  !store_parse_owner(entry->fts_name, &owner)))
			fts_set(walk, entry, FTS_SKIP);
	}
	fts_close(walk);
	return ok ? 0 : fail_memory(err, "listing the cache");
}

void cache_listing_clear(struct cache_listing *listing)
{
	free(listing->modules.items);
	arena_clear(&listing->paths);
}

uint64_t disk_reserve(const struct statvfs *disk)
{
	return MIN((uint64_t)disk->f_blocks * disk->f_frsize / 20, MOST_RESERVED_BYTES);
}

uint64_t cache_budget(const struct globals *globals)
{
	struct statvfs disk;
	if (statvfs(globals->config->cache_dir, &disk) < 0 || disk.f_blocks == 0)
		return globals->config->cache_size;

	uint64_t reserved = disk_reserve(&disk);
	uint64_t room = globals->cache_bytes + (uint64_t)disk.f_bavail * disk.f_frsize;
	return MIN(globals->config->cache_size, room - MIN(room, reserved));
}

uint64_t sweep_key(const char *path)
{
	return hash_bytes(path, strlen(path)) | 1;
}

/* A job locks its draft, or its folder for a download, before anything is written there. */
static bool is_abandoned(const FTSENT *draft)
{
	bool is_new = draft->fts_statp->st_mtime > time(NULL) - 2;
	if (is_new && (draft->fts_info == FTS_D || draft->fts_statp->st_size == 0))
		return false;
	AUTO_CLOSE int fd = open(draft->fts_path, O_RDONLY | O_CLOEXEC);
	return fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
}

static void delete_abandoned_in(const char *folder)
{
	FTS *walk = walk_open(folder);
	if (!walk)
		return;
	for (FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_level == 0)
			continue;
		fts_set(walk, entry, FTS_SKIP);
		if ((entry->fts_info == FTS_F || entry->fts_info == FTS_D) && is_abandoned(entry))
			remove_tree(entry->fts_path);
	}
	fts_close(walk);
}

static void delete_abandoned_drafts(const struct globals *globals)
{
	SCOPED(buffer) path = {0};
	delete_abandoned_in(store_root_path(globals, STORE_DRAFT_DIR, &path));
	if (!globals->config->state_dir)
		return;
	path.size = 0;
	buffer_printf(&path, "%s/" UPLOADS_ROOT UPLOADS_DRAFT_DIR, globals->config->state_dir);
	delete_abandoned_in(buffer_text(&path));
}

/* The order of eviction. */
struct victim {
	uint64_t rank;
	const struct cached_module *module;
};

/* The folders' times pass the uses on to later sweeps, and to other daemons. */
static void record_uses(struct cache_listing *listing, const struct int_map *recent)
{
	ARRAY_FOREACH(module, &listing->modules) {
		uint64_t used_ms = int_map_get(recent, sweep_key(module->path));
		if (used_ms <= module->used_ms)
			continue;
		module->used_ms = used_ms;
		struct timespec used = {(time_t)(used_ms / 1000), (long)(used_ms % 1000 * 1000000)};
		utimensat(AT_FDCWD, module->path, (struct timespec[]){used, used}, 0);
	}
}

/* A module ranks by how much its owner has that is at least as new, so that taking the highest
 * each time takes the oldest module of the owner who has most. */
static struct victim *rank_victims(struct cache_listing *listing)
{
	size_t count = listing->modules.count;
	AUTO_FREE struct victim *victims = calloc(count, sizeof(*victims));
	if (!victims || !sort_by_key(listing->modules.items, count, sizeof(struct cached_module)))
		return NULL;

	SCOPED(int_map) held = {0};
	for (size_t i = count; i-- > 0;) {
		const struct cached_module *module = &listing->modules.items[i];
		uint64_t *bytes = int_map_at(&held, (uint64_t)module->owner + 1);
		if (!bytes)
			return NULL;
		*bytes += module->size;
		victims[i] = (struct victim){*bytes, module};
	}
	return sort_by_key(victims, count, sizeof(*victims)) ? MOVE(victims) : NULL;
}

/* A module that cannot be deleted is reported, and the next goes in its place. */
static int evict(struct globals *globals, struct cache_listing *listing, uint64_t excess,
		 struct symd_error *err)
{
	AUTO_FREE struct victim *victims = rank_victims(listing);
	if (!victims)
		return fail_memory(err, "sweeping the cache");

	int failure = 0;
	for (size_t i = listing->modules.count; i-- > 0 && excess > 0;) {
		const struct cached_module *module = victims[i].module;
		int r = store_remove_folder(module->path, err);
		if (r < 0) {
			failure = r;
			continue;
		}
		excess -= MIN(excess, module->size);
		globals->cache_bytes -= module->size;
		counter_add(globals, COUNTER_CACHE_EVICTIONS, 1);
	}
	return failure;
}

int cache_sweep(struct globals *globals, const struct int_map *recent, struct symd_error *err)
{
	delete_abandoned_drafts(globals);

	uint64_t estimate = globals->cache_bytes;
	SCOPED(cache_listing) listing = {0};
	int r = cache_list(globals, &listing, err);
	if (r < 0)
		return r;

	uint64_t size = 0;
	ARRAY_FOREACH(module, &listing.modules)
		size += module->size;
	/* What jobs have added meanwhile stays counted. */
	globals->cache_bytes += size - estimate;

	record_uses(&listing, recent);
	uint64_t budget = cache_budget(globals);
	globals->cache_budget = budget;
	return size > budget ? evict(globals, &listing, size - budget / 10 * 9, err) : 0;
}
