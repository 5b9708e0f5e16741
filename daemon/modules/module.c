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

static struct module *first_variant(struct user *user, struct bytes build_id)
{
	struct module **found = tfind(&build_id, &user->module_tree, compare_ids);
	return found ? *found : NULL;
}

void modules_visit(struct user *user, struct bytes build_id, void (*visit)(struct module *))
{
	for (struct module *module = first_variant(user, build_id), *next; module; module = next) {
		next = module->next_variant;
		visit(module);
	}
}

const struct code_fingerprint *module_code(const struct module *module)
{
	const struct stored_part *symbols = module->parts[PART_SYMBOLS].held;
	return symbols && !code_is_known(&module->code) ? &symbols->part->origin.code
							: &module->code;
}

/* Its parts may know more than it does, having been made with a debug file. */
static bool may_be_of(const struct module *module, const struct code_fingerprint *code)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held &&
		    !code_matches(&module->parts[kind].held->part->origin.code, code))
			return false;
	return code_matches(&module->code, code);
}

/* A bare build id shares the module of the only code that has it. Once there are several it has
 * one of its own, whose jobs decide what it stands for. */
static struct module *find_variant(struct module *first, const struct code_fingerprint *code)
{
	if (first && !first->next_variant && !first->has_rivals)
		return may_be_of(first, code) ? first : NULL;
	for (struct module *module = first; module; module = module->next_variant)
		if (code_is_known(&module->code) == code_is_known(code) && may_be_of(module, code))
			return module;
	return NULL;
}

static void charge_part(struct user *user, const struct stored_part *stored, int64_t sign)
{
	if (stored) {
		user_charge(user, RESOURCE_PARTS, sign);
		user_charge(user, RESOURCE_MAPPED_BYTES, sign * (int64_t)stored->part->file.size);
	}
}

void module_hold(struct module *module, enum part_kind kind, struct stored_part *stored)
{
	struct module_part *entry = &module->parts[kind];
	if (entry->held == stored)
		return;

	charge_part(module->user, entry->held, -1);
	charge_part(module->user, stored, 1);
	stored_part_assign(&entry->held, stored);
	module->generation = ++module->modules->last_generation;
	for (enum part_kind other = kind + 1; other < PART_KIND_COUNT; other++)
		if (part_kind_parent(other) == kind)
			module_reset_part(module, other);
}

void module_reset_part(struct module *module, enum part_kind kind)
{
	struct module_part *entry = &module->parts[kind];
	module_hold(module, kind, NULL);
	free(entry->reason);
	free(entry->sources);
	*entry = (struct module_part){.job = entry->job, .due = ++module->clock};
}

void module_drop_if_damaged(struct module *module, enum part_kind kind)
{
	if (module->parts[kind].held && !stored_part_is_intact(module->parts[kind].held))
		module_reset_part(module, kind);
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
		module_reset_part(module, kind);
}

static struct module *module_new(struct modules *modules, struct user *user, struct bytes build_id)
{
	AUTO_FREE struct module *module = calloc(1, sizeof(*module) + build_id.size);
	if (!module)
		return NULL;
	module->build_id =
		bytes_of(memcpy(module + 1, build_id.data, build_id.size), build_id.size);
	struct module **first = tsearch(module, &user->module_tree, compare_ids);
	if (!first)
		return NULL;
	if (*first != module) {
		module->next_variant = *first;
		*first = module;
	}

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
	struct module **link = tfind(module, &user->module_tree, compare_ids);
	if (*link == module && !module->next_variant) {
		tdelete(module, &user->module_tree, compare_ids);
	} else {
		while (*link != module)
			link = &(*link)->next_variant;
		*link = module->next_variant;
	}
	TAILQ_REMOVE(&user->modules, module, link);
	user_charge(user, RESOURCE_MODULES, -1);
	counter_add(module->modules->globals, COUNTER_MODULES_CLOSED, 1);
	free(module);
}

static void forget_parts(struct module *module)
{
	module->is_evicted = false;
	module->owed_kinds = 0;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held || !module->parts[kind].job)
			module_reset_part(module, kind);
}

void module_forget(struct module *module)
{
	if (module->pins)
		forget_parts(module);
	else
		module_close(module);
}

void module_evict(struct module *module)
{
	if (module->pins)
		module->is_evicted = true;
	else
		module_close(module);
}

void module_evict_shared(struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		if (!module->parts[kind].held || !module->parts[kind].held->shared)
			continue;
		if (module->pins)
			module->is_evicted = true;
		else
			module_reset_part(module, kind);
	}
}

void module_finish_eviction(struct module *module)
{
	if (module->is_evicted)
		forget_parts(module);
}

static void reset_if_bare(struct module *module)
{
	for (enum part_kind kind = 0; !code_is_known(&module->code) && kind < PART_KIND_COUNT;
	     kind++)
		module_reset_part(module, kind);
}

int module_pin(struct modules *modules, struct user *user, struct bytes key, struct module **ret,
	       struct symd_error *err)
{
	struct code_fingerprint code;
	struct bytes build_id = module_key_split(key, &code);
	int r = check_build_id(build_id, err);
	if (r < 0)
		return r;

	struct module *module = find_variant(first_variant(user, build_id), &code);
	bool is_new = !module;
	if (is_new) {
		modules_visit(user, build_id, reset_if_bare);
		module = module_new(modules, user, build_id);
	}
	if (!module)
		return fail_memory(err, "opening a module");

	if (code_is_known(&code) && !code_is_known(&module->code))
		module->code = code;
	else if (code_is_known(&code))
		code_complete(&module->code, &code);
	if (!module->pins)
		module_finish_eviction(module);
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
			if (!file_identity_equal(&old->offered.identity, &file->offered.identity))
				module->news = ++module->clock;
			else
				file->offered.lacks_dwarf |= old->offered.lacks_dwarf;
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
	module->news = ++module->clock;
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
