#include "daemon/modules/job.h"

#include <inttypes.h>

#include "daemon/cache/disk/sweep.h"

struct job *job_new(struct jobs *jobs, struct user *user, struct client_file *const *files,
		    size_t file_count, const char *subject)
{
	/* The list of files follows the job. */
	AUTO_FREE struct job *job = calloc(1, sizeof(*job) + file_count * sizeof(void *));
	if (!job || !(job->subject = strdup(subject)))
		return NULL;

	const struct offered_file **offered = (void *)(job + 1);
	for (size_t i = 0; i < file_count; i++)
		offered[i] = &client_file_ref(files[i])->offered;
	job->build.offered = (struct offered_files){.items = offered, .count = file_count};
	job->build.globals = jobs->globals;
	job->build.uid = user->uid;
	job->jobs = jobs;
	job->user = user;
	job->started_ms = monotonic_ms();
	user_charge(user, RESOURCE_JOBS, 1);
	TAILQ_INSERT_TAIL(&jobs->running, job, link);
	return MOVE(job);
}

static void job_free(struct job *job)
{
	TAILQ_REMOVE(&job->jobs->running, job, link);
	user_charge(job->user, RESOURCE_JOBS, -1);
	for (size_t i = 0; i < job->build.offered.count; i++)
		client_file_unref(
			CONTAINER_OF(job->build.offered.items[i], struct client_file, offered));
	build_clear(&job->build);
	offering_clear(&job->offering);
	free(job->subject);
	free(job);
}

static void record_failure(struct job *job)
{
	struct jobs *jobs = job->jobs;
	counter_add(jobs->globals, COUNTER_JOBS_FAILED, 1);
	SCOPED(buffer) user = {0};
	log_line(&jobs->globals->logger, LOG_NOTICE, "%s, for %s: %s", job->subject,
		 user_describe(job->user, &user), job->build.error.message);

	struct job_failure *failure = &jobs->failures[jobs->next_failure++ % RECENT_FAILURE_COUNT];
	free(failure->subject);
	*failure = (struct job_failure){
		.uid = job->user->uid,
		.time_ms = monotonic_ms(),
		.subject = strdup(job->subject),
		.error = job->build.error,
	};
}

static void run_build(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);
	struct build *build = &job->build;
	if (wait_unless_stopping(build->globals, -1, 0, &build->error) < 0)
		job->result = -ECANCELED;
	else if (build->build_id.failed)
		job->result = fail_memory(&build->error, "starting a job");
	else
		job->result = job->run(build);
	bool has_written =
		build->ran_indexer || build->remote.took_part || build->remote.downloaded;
	job->cache_is_full =
		has_written &&
		(build->in_memory || build->globals->cache_bytes > cache_budget(build->globals));
}

static void end_build(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);
	struct jobs *jobs = job->jobs;
	int r = job->result;
	if (r == BUILD_MOVED) {
		job_start(job, job->build.next_pool);
		return;
	}

	SCOPED(buffer) user = {0};
	if (r < 0 && r != -ENOENT && r != -ECANCELED)
		record_failure(job);
	else if (r == 0 && job->build.ran_indexer)
		log_line(&jobs->globals->logger, LOG_DEBUG, "%s, for %s: %" PRIu64 " ms",
			 job->subject, user_describe(job->user, &user),
			 monotonic_ms() - job->started_ms);

	job->is_owed = false;
	job->finished(job, r);
	if (job->cache_is_full)
		callback_run(jobs->on_cache_full);
	callback_run(job->user->users->on_progress);
	job_free(job);
}

void job_start(struct job *job, enum pool_id pool)
{
	job->build.pool = pool;
	job->task = (struct task){.run = run_build, .done = end_build};
	user_submit(job->user, pool, &job->task);
}

bool jobs_any_is_owed(const struct jobs *jobs)
{
	const struct job *job;
	TAILQ_FOREACH(job, &jobs->running, link)
		if (job->is_owed)
			return true;
	return false;
}

void jobs_clear(struct jobs *jobs)
{
	for (size_t i = 0; i < RECENT_FAILURE_COUNT; i++)
		free(jobs->failures[i].subject);
}
