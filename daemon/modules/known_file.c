/* The build ids of files that a user has offered, by device, inode, size and change time. */
#include <search.h>

#include "base/text.h"
#include "daemon/cache/builder.h"
#include "daemon/modules/update.h"

#define FAILURE_MEMORY_MS 60000
/* Long enough for the requests that were waiting to learn of it. */
#define TRANSIENT_MEMORY_MS 100

struct known_file {
	struct file_identity identity; /* first, as the key of the user's tree */
	struct modules *modules;
	bool pending;
	bool lacks_dwarf;
	int failure;
	bool reason_follows_name;
	uint64_t retry_ms;
	struct buffer result; /* the module's key, or the failure's message */
	TAILQ_ENTRY(known_file) link;
};

static int compare_identities(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct file_identity));
}

static void forget(struct user *user, struct known_file *known)
{
	tdelete(known, &user->known_file_tree, compare_identities);
	TAILQ_REMOVE(&user->known_files, known, link);
	user_charge(user, RESOURCE_KNOWN_FILES, -1);
	buffer_clear(&known->result);
	free(known);
}

static bool forget_oldest(struct user *user)
{
	struct known_file *known;
	TAILQ_FOREACH(known, &user->known_files, link) {
		if (!known->pending) {
			forget(user, known);
			return true;
		}
	}
	return false;
}

/* If this fails, the module's own jobs find the parts in the cache. */
static void hand_over_targets(struct modules *modules, struct job *job, struct bytes key)
{
	struct build *build = &job->build;
	struct module *module;
	if (module_pin(modules, job->user, key, &module, NULL) < 0)
		return;
	for (size_t i = 0; i < build->target_count; i++)
		if (build->targets[i].complete)
			update_adopt(module, &build->targets[i]);
	modules_trim(job->user->users);
	module_unpin(module);
}

/* The next to ask may know the file by another name. */
static void note_reason(struct known_file *known, const char *message, const char *name)
{
	known->reason_follows_name =
		starts_with(message, name) && starts_with(message + strlen(name), ": ");
	buffer_append_text(&known->result,
			   message + (known->reason_follows_name ? strlen(name) + 2 : 0));
}

static int repeat_failure(struct known_file *known, const char *name, struct symd_error *err)
{
	int r = fail(err, -known->failure, "%s", buffer_text(&known->result));
	return known->reason_follows_name ? fail_within(err, r, "%s", name) : r;
}

static void end_job(struct job *job, int r)
{
	struct known_file *known = job->context;
	known->pending = false;
	known->failure = r;
	known->lacks_dwarf = job->build.lacks_dwarf;
	if (r < 0) {
		note_reason(known, job->build.error.message, job->build.offered.items[0]->name);
		known->retry_ms =
			monotonic_ms() +
			(build_failure_is_transient(r) ? TRANSIENT_MEMORY_MS : FAILURE_MEMORY_MS);
		return;
	}
	module_key_append(&known->result, buffer_bytes(&job->build.build_id), &job->build.code);
	if (known->result.failed)
		known->failure = -ENOMEM;
	else
		hand_over_targets(known->modules, job, buffer_bytes(&known->result));
}

static bool start_job(struct known_file *known, struct client_file *file, uint32_t kinds)
{
	SCOPED(buffer) subject = {0};
	buffer_printf(&subject, "loading %s", file->offered.name);
	struct job *job =
		job_new(&known->modules->jobs, file->user, &file, 1, buffer_text(&subject));
	if (!job)
		return false;

	struct build *build = &job->build;
	build->targets[build->target_count++].kind = PART_SYMBOLS;
	if (kinds & PART_BIT(PART_UNWIND))
		build->targets[build->target_count++].kind = PART_UNWIND;
	job->run = build_identify;
	job->finished = end_job;
	job->context = known;
	known->pending = true;
	job_start(job, POOL_QUICK);
	return true;
}

static int learn(struct modules *modules, struct client_file *file, uint32_t kinds,
		 struct symd_error *err)
{
	struct user *user = file->user;
	AUTO_FREE struct known_file *allocated = calloc(1, sizeof(*allocated));
	if (allocated)
		allocated->identity = file->offered.identity;
	if (!allocated || !tsearch(allocated, &user->known_file_tree, compare_identities))
		return fail_memory(err, "accepting a file");

	struct known_file *known = MOVE(allocated);
	known->modules = modules;
	TAILQ_INSERT_TAIL(&user->known_files, known, link);
	user_charge(user, RESOURCE_KNOWN_FILES, 1);
	if (!start_job(known, file, kinds)) {
		forget(user, known);
		return fail_memory(err, "starting a job");
	}
	while (user_exceeds(user, RESOURCE_KNOWN_FILES) && forget_oldest(user))
		continue;
	return 0;
}

int known_file_identify(struct modules *modules, struct client_file *file, uint32_t kinds,
			struct bytes *ret, struct symd_error *err)
{
	*ret = (struct bytes){0};
	struct user *user = file->user;
	struct known_file **found =
		tfind(&file->offered.identity, &user->known_file_tree, compare_identities);
	struct known_file *known = found ? *found : NULL;
	if (known && known->failure && monotonic_ms() >= known->retry_ms)
		forget(user, MOVE(known));
	if (!known)
		return learn(modules, file, kinds, err);
	if (known->failure)
		return repeat_failure(known, file->offered.name, err);

	TAILQ_REMOVE(&user->known_files, known, link);
	TAILQ_INSERT_TAIL(&user->known_files, known, link);
	file->offered.lacks_dwarf = known->lacks_dwarf;
	if (!known->pending)
		*ret = buffer_bytes(&known->result);
	return 0;
}

void known_files_forget_all(struct users *users)
{
	struct user *user;
	LIST_FOREACH(user, &users->list, link)
		while (forget_oldest(user))
			continue;
}
