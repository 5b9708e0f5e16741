#include "daemon/modules/module.h"

#include <inttypes.h>
#include <search.h>

static int compare_ids(const void *a, const void *b)
{
	const struct bytes *x = a, *y = b;
	if (x->size != y->size)
		return x->size < y->size ? -1 : 1;
	return x->size ? memcmp(x->data, y->data, x->size) : 0;
}

int check_build_id(struct bytes build_id, struct symd_error *err)
{
	if (build_id.size == 0 || build_id.size > BUILD_ID_MAX_SIZE)
		return fail(err, EINVAL, "a build id has 1 to %d bytes, not %zu", BUILD_ID_MAX_SIZE,
			    build_id.size);
	return 0;
}

struct module *module_find(struct user *user, struct bytes build_id)
{
	struct module **found = tfind(&build_id, &user->module_tree, compare_ids);
	return found ? *found : NULL;
}

static void charge_part(struct user *user, const struct stored_part *stored, int64_t sign)
{
	if (stored) {
		user_charge(user, RESOURCE_PARTS, sign);
		user_charge(user, RESOURCE_MAPPED_BYTES, sign * (int64_t)stored->part->file.size);
	}
}

static void reset_part(struct module *module, enum part_kind kind);

void module_hold(struct module *module, enum part_kind kind, struct stored_part *stored)
{
	struct module_part *entry = &module->parts[kind];
	if (entry->held == stored)
		return;

	charge_part(module->user, entry->held, -1);
	charge_part(module->user, stored, 1);
	stored_part_assign(&entry->held, stored);
	module->generation = ++module->modules->last_generation;
	enum part_kind companion = part_kind_companion(kind);
	if (companion != PART_KIND_COUNT)
		reset_part(module, companion);
}

static void reset_part(struct module *module, enum part_kind kind)
{
	struct module_part *entry = &module->parts[kind];
	module_hold(module, kind, NULL);
	free(entry->reason);
	free(entry->sources);
	*entry = (struct module_part){.job = entry->job, .due = ++module->clock};
}

void module_drop_shared(struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held && module->parts[kind].held->shared)
			reset_part(module, kind);
}

void module_drop_if_damaged(struct module *module, enum part_kind kind)
{
	if (module->parts[kind].held && !stored_part_is_intact(module->parts[kind].held))
		reset_part(module, kind);
}

static void release_files(struct module *module)
{
	ARRAY_FOREACH(file, &module->files)
		client_file_unref(*file);
	user_charge(module->user, RESOURCE_HELD_FILES, -(int64_t)module->files.count);
	free(module->files.items);
	memset(&module->files, 0, sizeof(module->files));
}

static void module_reset(struct module *module)
{
	release_files(module);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		reset_part(module, kind);
}

static struct module *module_new(struct modules *modules, struct user *user, struct bytes build_id)
{
	AUTO_FREE struct module *module = calloc(1, sizeof(*module) + build_id.size);
	if (!module)
		return NULL;
	module->build_id =
		bytes_of(memcpy(module + 1, build_id.data, build_id.size), build_id.size);
	if (!tsearch(module, &user->module_tree, compare_ids))
		return NULL;

	module->modules = modules;
	module->user = user;
	module_reset(module);
	TAILQ_INSERT_TAIL(&user->modules, module, link);
	user_charge(user, RESOURCE_MODULES, 1);
	return MOVE(module);
}

static void module_close(struct module *module)
{
	struct user *user = module->user;
	module_reset(module);
	tdelete(module, &user->module_tree, compare_ids);
	TAILQ_REMOVE(&user->modules, module, link);
	user_charge(user, RESOURCE_MODULES, -1);
	counter_add(module->modules->globals, COUNTER_MODULES_CLOSED, 1);
	free(module);
}

void module_forget(struct module *module)
{
	if (!module->pins) {
		module_close(module);
		return;
	}
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held || !module->parts[kind].job)
			reset_part(module, kind);
}

int module_pin(struct modules *modules, struct user *user, struct bytes build_id,
	       struct module **ret, struct symd_error *err)
{
	int r = check_build_id(build_id, err);
	if (r < 0)
		return r;

	struct module *module = module_find(user, build_id);
	bool is_new = !module;
	if (is_new)
		module = module_new(modules, user, build_id);
	if (!module)
		return fail_memory(err, "opening a module");

	module->pins++;
	module->used_ms = monotonic_ms();
	TAILQ_REMOVE(&user->modules, module, link);
	TAILQ_INSERT_TAIL(&user->modules, module, link);
	if (is_new)
		modules_trim(user->users);
	if (is_new && user_exceeds(user, RESOURCE_MODULES)) {
		module_close(module);
		return fail(err, EBUSY,
			    "requests in flight name more than %" PRIu64
			    " modules; see --max-modules",
			    user->users->limits[RESOURCE_MODULES]);
	}
	*ret = module;
	return 0;
}

void module_unpin(struct module *module)
{
	if (module) {
		module->pins--;
		module->used_ms = monotonic_ms();
	}
}

static bool is_same_file(const struct offered_file *a, const struct offered_file *b)
{
	return a->identity.device == b->identity.device && a->identity.inode == b->identity.inode &&
	       a->role == b->role && bytes_equal(a->id, b->id);
}

int module_add_file(struct module *module, struct client_file *file, struct symd_error *err)
{
	ARRAY_FOREACH(held, &module->files) {
		if (is_same_file(&(*held)->offered, &file->offered)) {
			struct client_file *old = *held;
			*held = client_file_ref(file);
			client_file_unref(old);
			return 0;
		}
	}

	struct user *user = module->user;
	if (module->files.count >= user->users->limits[RESOURCE_HELD_FILES])
		return fail(err, EMFILE,
			    "the daemon cannot hold more than %zu files; raise its limit on "
			    "descriptors",
			    module->files.count);
	if (!array_push(&module->files, file))
		return fail_memory(err, "accepting a file");
	client_file_ref(file);
	user_charge(user, RESOURCE_HELD_FILES, 1);
	modules_trim(user->users);
	return 0;
}

static bool trim_one(struct user *user, enum resource resource)
{
	bool files_only = resource == RESOURCE_HELD_FILES;
	struct module *module;
	TAILQ_FOREACH(module, &user->modules, link) {
		if (module->pins || (files_only && !module->files.count))
			continue;
		if (files_only)
			release_files(module);
		else
			module_close(module);
		return true;
	}
	return false;
}

void modules_trim(struct users *users)
{
	static const enum resource budgets[] = {RESOURCE_MODULES, RESOURCE_PARTS,
						RESOURCE_MAPPED_BYTES, RESOURCE_HELD_FILES};
	for (size_t i = 0; i < COUNT_OF(budgets); i++) {
		struct user *user;
		while ((user = user_to_trim(users, budgets[i])) && trim_one(user, budgets[i]))
			continue;
	}
}

static bool has_deleted_part(const struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held && stored_part_is_orphan(module->parts[kind].held))
			return true;
	return false;
}

bool modules_release_idle(struct users *users, uint64_t files_ms, uint64_t modules_ms,
			  bool seek_deleted)
{
	bool deleted_stay = false;
	struct user *user;
	LIST_FOREACH(user, &users->list, link) {
		for (struct module *module = TAILQ_FIRST(&user->modules), *next; module;
		     module = next) {
			next = TAILQ_NEXT(module, link);
			if (!module->pins && module->used_ms < files_ms)
				release_files(module);
			if (!seek_deleted || !has_deleted_part(module))
				continue;
			if (!module->pins && module->used_ms < modules_ms)
				module_close(module);
			else
				deleted_stay = true;
		}
	}
	return deleted_stay;
}

void modules_close_all(struct users *users)
{
	struct user *user;
	LIST_FOREACH(user, &users->list, link)
		while (trim_one(user, RESOURCE_MODULES))
			continue;
}
