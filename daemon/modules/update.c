#include "daemon/modules/update.h"

#include "base/text.h"
#include "daemon/cache/builder.h"
#include "daemon/uploads/changes.h"

#define RECHECK_MS 2000
#define FAILURE_MEMORY_MS 60000
/* A transient failure stands for this many times as long as its job took. */
#define TRANSIENT_MEMORY_FACTOR 4

/* Whether it lacks nothing, and was weighed against all the files that the module has got. */
static bool is_up_to_date(const struct module *module, enum part_kind kind)
{
	const struct module_part *entry = &module->parts[kind];
	return entry->held && part_is_final(entry->held->part) && entry->checked &&
	       entry->checked >= module->news;
}

static bool is_final(const struct module *module, enum part_kind kind)
{
	const struct module_part *entry = &module->parts[kind];
	return part_kind_is_companion(kind)
		       ? entry->held != NULL
		       : is_up_to_date(module, kind) && !entry->has_local_files;
}

static void note_outcome(struct module_part *entry, int r, const char *reason, const char *sources)
{
	free(entry->reason);
	free(entry->sources);
	entry->failure = r;
	entry->reason = r < 0 ? strdup(reason) : NULL;
	entry->sources = *sources ? strdup(sources) : NULL;
	entry->retry_ms = monotonic_ms() + (build_failure_is_transient(r) ? 0 : FAILURE_MEMORY_MS);
}

static void take_target(struct module *module, struct build_target *target)
{
	struct module_part *entry = &module->parts[target->kind];
	struct stored_part *best = target_best(target);
	if (best &&
	    (part_refutes(best, entry->held) || part_improves_on(best->part, part_of(entry->held))))
		module_hold(module, target->kind, best);
	if (target->converted || (best && part_is_final(best->part)))
		entry->tried = target->tried;
	entry->has_local_files = target->has_local_files;
}

/* A job may have begun before the module's code was known. */
static void drop_other_code(struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		const struct stored_part *held = module->parts[kind].held;
		if (held && !code_matches(module_code(module), &held->part->origin.code))
			module_reset_part(module, kind);
	}
}

void update_adopt(struct module *module, struct build_target *target)
{
	module_drop_if_damaged(module, target->kind);
	take_target(module, target);
	if (target->converted)
		note_outcome(&module->parts[target->kind], 0, NULL, buffer_text(&target->sources));
}

/* A client that waits repeats its `load`, and must get to hear of a failure before that is tried
 * again. So a failure stands for a while, and the time that other parts take does not count. */
static void postpone_retries(struct module *module, const struct job *job, int r)
{
	uint64_t now_ms = monotonic_ms(), took_ms = now_ms - job->started_ms;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		struct module_part *entry = &module->parts[kind];
		if (kind == job->build.targets[0].kind && build_failure_is_transient(r))
			entry->retry_ms =
				now_ms + MIN(TRANSIENT_MEMORY_FACTOR * took_ms, FAILURE_MEMORY_MS);
		else if (job->build.ran_indexer && entry->retry_ms > job->started_ms)
			entry->retry_ms = MAX(entry->retry_ms, now_ms + MIN(took_ms, RECHECK_MS));
	}
}

static bool failure_stands(const struct module *module, enum part_kind kind)
{
	const struct module_part *entry = &module->parts[kind];
	uint64_t earliest_ms = monotonic_ms();
	for (enum part_kind other = 0; other < PART_KIND_COUNT; other++)
		if (module->parts[other].job)
			earliest_ms = MIN(earliest_ms, module->parts[other].job->started_ms);
	return entry->failure && earliest_ms < entry->retry_ms;
}

static void advance_owed(struct module *module)
{
	if (!update_advance(module, module->owed_kinds, module->clock))
		module->owed_kinds = 0;
	for (uint32_t kinds = module->owed_kinds; kinds; kinds &= kinds - 1)
		if (module->parts[trailing_zeros(kinds)].job)
			module->parts[trailing_zeros(kinds)].job->is_owed = true;
}

/* Parts of other uploads must go, even if they are better: a file may have been withdrawn. */
static void drop_other_uploads(struct module *module, const struct job *job)
{
	if (!job->offering.tenant || job->offering.is_unsure || !job->offering.is_listed)
		return;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++) {
		struct module_part *entry = &module->parts[kind];
		if (part_kind_is_companion(kind) || entry->job ||
		    entry->uploads == job->offering.digest)
			continue;
		uint64_t job_began = entry->job_began, due = entry->due;
		module_reset_part(module, kind);
		if (kind == job->build.targets[0].kind) {
			entry->job_began = job_began;
			entry->due = due;
			entry->uploads = job->offering.digest;
		}
	}
}

static void end_job(struct job *job, int r)
{
	struct module *module = job->context;
	struct build_target *target = &job->build.targets[0];
	struct module_part *entry = &module->parts[target->kind];
	entry->job = NULL;
	module_drop_if_damaged(module, target->kind);

	if (entry->job_began) {
		drop_other_uploads(module, job);
		bool had_part = entry->held;
		take_target(module, target);
		/* A job that had nothing new to try leaves the last failure standing. */
		if (r < 0 || target->converted || (entry->held && !had_part))
			note_outcome(entry, r, job->build.error.message,
				     buffer_text(&target->sources));
		postpone_retries(module, job, r);
		entry->checked = entry->job_began;
		entry->recheck_ms =
			monotonic_ms() + (build_failure_is_transient(r) ? 0 : RECHECK_MS);
		module->has_rivals |= job->build.has_rivals;
		drop_other_code(module);
	}
	advance_owed(module);
	modules_trim(module->user->users);
	module_unpin(module);
}

static struct job *new_job(struct module *module, enum part_kind kind)
{
	SCOPED(buffer) subject = {0};
	buffer_printf(&subject, "%s of ", part_kind_name(kind));
	if (module->files.count)
		buffer_append_text(&subject, module->files.items[0]->offered.name);
	else
		text_append_hex(&subject, module->build_id);

	size_t file_count = part_kind_is_companion(kind) ? 0 : module->files.count;
	return job_new(&module->modules->jobs, module->user, module->files.items, file_count,
		       buffer_text(&subject));
}

static void describe_build(struct build *build, const struct module *module, enum part_kind kind)
{
	const struct module_part *entry = &module->parts[kind];
	buffer_append(&build->build_id, module->build_id.data, module->build_id.size);
	build->code = *module_code(module);
	build->is_routine = !part_kind_is_companion(kind) && is_up_to_date(module, kind);
	if (part_kind_is_companion(kind))
		build->parent = stored_part_ref(module->parts[part_kind_parent(kind)].held);

	struct build_target *target = &build->targets[build->target_count++];
	target->kind = kind;
	if (entry->held)
		stored_part_assign(entry->held->shared ? &target->shared : &target->own,
				   entry->held);
	if (!entry->failure || failure_stands(module, kind))
		target->tried = entry->tried;
}

static int build_for_tenant(struct build *build)
{
	return offering_build(&CONTAINER_OF(build, struct job, build)->offering, build);
}

static void start_job(struct module *module, enum part_kind kind)
{
	struct module_part *entry = &module->parts[kind];
	entry->job = new_job(module, kind);
	if (!entry->job) {
		note_outcome(entry, -ENOMEM, "out of memory starting a job", "");
		entry->checked = module->clock;
		return;
	}

	describe_build(&entry->job->build, module, kind);
	if (owner_is_tenant(module->user->uid) && !part_kind_is_companion(kind))
		entry->job->offering = (struct offering){.tenant = module->user->tenant,
							 .asked_code = module->code,
							 .digest = entry->uploads};
	entry->job->run = entry->job->offering.tenant ? build_for_tenant : build_part;
	entry->job->finished = end_job;
	entry->job->context = module;
	entry->job_began = module->clock;
	module->pins++;
	job_start(entry->job, POOL_DISK);
}

static void review(struct module *module, enum part_kind kind)
{
	struct module_part *entry = &module->parts[kind];
	module_drop_if_damaged(module, kind);
	if (entry->job || !entry->checked || is_final(module, kind) ||
	    module->used_ms < entry->recheck_ms)
		return;

	/* With a part to answer from, nobody need wait for what is seldom found. */
	if (entry->held)
		start_job(module, kind);
	else
		entry->due = ++module->clock;
}

static void review_uploads(struct module *module)
{
	const struct changes *changes = module->modules->globals->changes;
	uint64_t stamp = changes_stamp(changes, module->user->tenant, module->build_id);
	uint64_t side_stamp = changes_stamp(changes, module->user->tenant, SIDE_FILES);
	if (stamp != module->stamp)
		update_demand(module);
	else if (!module->parts[PART_SYMBOLS].held && !module->parts[PART_SYMBOLS].job &&
		 changes_are_overdue(changes))
		update_request(module);
	else if (side_stamp != module->side_stamp)
		module->parts[PART_LINES].due = ++module->clock;
	module->stamp = stamp;
	module->side_stamp = side_stamp;
}

void update_review(struct module *module, uint32_t kinds)
{
	if (owner_is_tenant(module->user->uid))
		review_uploads(module);
	for (; kinds; kinds &= kinds - 1)
		review(module, trailing_zeros(kinds));
}

void update_request(struct module *module)
{
	module->clock++;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		module->parts[kind].due = module->clock;
}

void update_demand(struct module *module)
{
	module->news = ++module->clock;
	update_request(module);
}

static bool advance(struct module *module, enum part_kind kind, uint64_t since)
{
	struct module_part *entry = &module->parts[kind];
	if (is_final(module, kind) || entry->checked >= MIN(entry->due, since))
		return true;
	/* A file that keeps changing would count as a new one each time. */
	if (!entry->job && entry->failure == -ESTALE && failure_stands(module, kind))
		return true;
	if (!entry->job)
		start_job(module, kind);
	return !entry->job;
}

/* A parent's kind is lower than its companion's. */
uint32_t update_advance(struct module *module, uint32_t kinds, uint64_t since)
{
	uint32_t pending = 0;
	for (; kinds; kinds &= kinds - 1) {
		enum part_kind kind = trailing_zeros(kinds), parent = part_kind_parent(kind);
		bool can_be_built = parent == kind || module->parts[parent].held;
		if ((pending & PART_BIT(parent)) || (can_be_built && !advance(module, kind, since)))
			pending |= PART_BIT(kind);
	}
	return pending;
}

struct job *update_lines_job(const struct module *module)
{
	const struct module_part *entry = &module->parts[PART_LINES];
	return entry->job_began && entry->job_began >= module->news ? entry->job : NULL;
}

void update_owe(struct module *module, uint32_t kinds)
{
	module->owed_kinds |= kinds;
	advance_owed(module);
}

static bool holds_any_part(const struct module *module)
{
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		if (module->parts[kind].held)
			return true;
	return false;
}

enum symd_status update_status(const struct module *module, uint32_t kinds, uint32_t pending,
			       const char **ret_reason)
{
	*ret_reason = pending ? "the index is still being built" : NULL;
	if (pending)
		return SYMD_PENDING;

	/* Without a companion, names merely stay mangled. */
	const struct module_part *lacks_file = NULL;
	for (; kinds; kinds &= kinds - 1) {
		const struct module_part *entry = &module->parts[trailing_zeros(kinds)];
		if (entry->held || part_kind_is_companion(trailing_zeros(kinds)))
			continue;
		if (entry->failure != -ENOENT) {
			*ret_reason = entry->reason ? entry->reason : "the indexer gave no index";
			return SYMD_FAILED;
		}
		lacks_file = entry;
	}
	if (!lacks_file)
		return SYMD_OK;

	bool is_known = holds_any_part(module);
	*ret_reason = is_known && !module->files.count
			      ? "the daemon does not hold the module's file; load it again"
			      : lacks_file->reason;
	return is_known ? SYMD_NEEDS_FILE : SYMD_UNKNOWN_MODULE;
}
