#include "daemon/modules/known_file.h"

#include <search.h>

#include "base/text.h"
#include "daemon/daemon.h"
#include "daemon/modules/module.h"

#define FAILURE_MEMORY_MS 60000
/* Long enough for the calls that were waiting to learn of it. */
#define MISHAP_MEMORY_MS 100

struct known_file {
	struct file_identity identity; /* first, as the key of the user's tree */
	bool pending;
	int failure;
	bool reason_follows_name;
	uint64_t forgive_ms;
	struct buffer result; /* the build id, or the failure's message */
	TAILQ_ENTRY(known_file) link;
};

static int compare_identities(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct file_identity));
}

static void forget(struct user *user, struct known_file *file)
{
	tdelete(file, &user->known_file_tree, compare_identities);
	TAILQ_REMOVE(&user->known_files, file, link);
	user_charge(user, RESOURCE_KNOWN_FILES, -1);
	buffer_clear(&file->result);
	free(file);
}

static bool forget_oldest(struct user *user)
{
	struct known_file *file;
	TAILQ_FOREACH(file, &user->known_files, link) {
		if (!file->pending) {
			forget(user, file);
			return true;
		}
	}
	return false;
}

/* If this fails, the module's own jobs find the parts in the cache. */
static void hand_over_products(struct job *job)
{
	struct build *build = &job->build;
	struct module *module;
	if (module_pin(job->user, buffer_bytes(&build->build_id), &module, NULL) < 0)
		return;
	for (size_t i = 0; i < build->product_count; i++)
		if (build->products[i].complete)
			slot_adopt(module, &build->products[i]);
	modules_trim(job->user->daemon);
	module_unpin(module);
}

/* The next to ask may know the file by another name. */
static void note_reason(struct known_file *file, const char *message, const char *name)
{
	file->reason_follows_name =
		starts_with(message, name) && starts_with(message + strlen(name), ": ");
	buffer_append_text(&file->result,
			   message + (file->reason_follows_name ? strlen(name) + 2 : 0));
}

static int repeat_failure(struct known_file *file, const char *name, struct symd_error *err)
{
	int r = fail(err, -file->failure, "%s", buffer_text(&file->result));
	return file->reason_follows_name ? fail_within(err, r, "%s", name) : r;
}

static void end_job(struct job *job, int r)
{
	struct known_file *file = job->context;
	file->pending = false;
	file->failure = r;
	if (r < 0) {
		note_reason(file, job->build.error.message, job->build.offered.items[0]->name);
		file->forgive_ms =
			monotonic_ms() +
			(build_failure_is_transient(r) ? MISHAP_MEMORY_MS : FAILURE_MEMORY_MS);
		return;
	}
	hand_over_products(job);
	file->result = job->build.build_id;
	job->build.build_id = (struct buffer){0};
}

static bool start_job(struct known_file *file, struct offer *offer, uint32_t kinds)
{
	SCOPED(buffer) subject = {0};
	buffer_printf(&subject, "loading %s", offer->file.name);
	struct job *job = job_new(offer->user, &offer, 1, buffer_text(&subject));
	if (!job)
		return false;

	struct build *build = &job->build;
	build->products[build->product_count++].kind = PART_SYMBOLS;
	if (kinds & PART_BIT(PART_UNWIND))
		build->products[build->product_count++].kind = PART_UNWIND;
	job->run = build_identify;
	job->finished = end_job;
	job->context = file;
	file->pending = true;
	job_start(job, LANE_QUICK);
	return true;
}

static int learn(struct offer *offer, uint32_t kinds, struct symd_error *err)
{
	struct user *user = offer->user;
	AUTO_FREE struct known_file *allocated = calloc(1, sizeof(*allocated));
	if (allocated)
		allocated->identity = offer->file.identity;
	if (!allocated || !tsearch(allocated, &user->known_file_tree, compare_identities))
		return fail_memory(err, "accepting a file");

	struct known_file *file = MOVE(allocated);
	TAILQ_INSERT_TAIL(&user->known_files, file, link);
	user_charge(user, RESOURCE_KNOWN_FILES, 1);
	if (!start_job(file, offer, kinds)) {
		forget(user, file);
		return fail_memory(err, "starting a job");
	}
	while (user_exceeds(user, RESOURCE_KNOWN_FILES) && forget_oldest(user))
		continue;
	return 0;
}

int known_file_identify(struct offer *offer, uint32_t kinds, struct bytes *ret,
			struct symd_error *err)
{
	struct user *user = offer->user;
	struct known_file **found =
		tfind(&offer->file.identity, &user->known_file_tree, compare_identities);
	struct known_file *file = found ? *found : NULL;
	if (file && file->failure && monotonic_ms() >= file->forgive_ms)
		forget(user, MOVE(file));
	if (!file)
		return learn(offer, kinds, err);
	if (file->failure)
		return repeat_failure(file, offer->file.name, err);

	TAILQ_REMOVE(&user->known_files, file, link);
	TAILQ_INSERT_TAIL(&user->known_files, file, link);
	*ret = buffer_bytes(&file->result);
	return !file->pending;
}

void known_files_forget_all(struct daemon *daemon)
{
	struct user *user;
	LIST_FOREACH(user, &daemon->users.list, link)
		while (forget_oldest(user))
			continue;
}
