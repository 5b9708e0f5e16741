#include "daemon/modules/job.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/cache/sweep.h"
#include "daemon/daemon.h"

struct job *job_new(struct user *user, struct offer *const *offers, size_t offer_count,
		    const char *subject)
{
	/* The list of files follows the job. */
	AUTO_FREE struct job *job = calloc(1, sizeof(*job) + offer_count * sizeof(void *));
	if (!job || !(job->subject = strdup(subject)))
		return NULL;

	const struct offered_file **files = (void *)(job + 1);
	for (size_t i = 0; i < offer_count; i++)
		files[i] = &offer_ref(offers[i])->file;
	job->build.offered = (struct offered_files){files, offer_count};
	job->build.commons = &user->daemon->commons;
	job->build.uid = user->uid;
	job->user = user;
	job->started_ms = monotonic_ms();
	user_charge(user, RESOURCE_JOBS, 1);
	TAILQ_INSERT_TAIL(&user->daemon->jobs.running, job, link);
	return MOVE(job);
}

static void job_free(struct job *job)
{
	TAILQ_REMOVE(&job->user->daemon->jobs.running, job, link);
	user_charge(job->user, RESOURCE_JOBS, -1);
	for (size_t i = 0; i < job->build.offered.count; i++)
		offer_unref(CONTAINER_OF(job->build.offered.items[i], struct offer, file));
	build_clear(&job->build);
	free(job->subject);
	free(job);
}

static void failure_clear(struct job_failure *failure)
{
	free(failure->subject);
	free(failure->reason);
	*failure = (struct job_failure){0};
}

static void record_failure(struct job *job)
{
	struct daemon *daemon = job->user->daemon;
	const char *reason = job->build.error.message;
	tally_add(&daemon->commons, TALLY_JOBS_FAILED, 1);
	log_line(&daemon->commons.logger, LOG_NOTICE, "%s, for uid %d: %s", job->subject,
		 (int)job->user->uid, reason);

	struct jobs *jobs = &daemon->jobs;
	struct job_failure *failure = &jobs->failures[jobs->next_failure++ % RECENT_FAILURE_COUNT];
	failure_clear(failure);
	*failure = (struct job_failure){job->user->uid, monotonic_ms(), strdup(job->subject),
					strdup(reason)};
}

static void run_build(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);
	struct build *build = &job->build;
	if (poll(&(struct pollfd){build->commons->cancel_fd, POLLIN, 0}, 1, 0) > 0)
		job->result = fail(&build->error, ECANCELED, "the daemon is stopping");
	else if (build->build_id.failed)
		job->result = fail_memory(&build->error, "starting a job");
	else
		job->result = job->run(build);
	bool has_written =
		build->ran_indexer || build->remote.took_part || build->remote.downloaded;
	job->cache_is_full =
		has_written &&
		(build->in_memory || build->commons->cache_bytes > cache_budget(build->commons));
}

static void end_build(struct task *task)
{
	struct job *job = CONTAINER_OF(task, struct job, task);
	struct daemon *daemon = job->user->daemon;
	int r = job->result;
	if (r == BUILD_NEEDS_NEXT_LANE) {
		job_start(job, job->build.next_lane);
		return;
	}

	if (r < 0 && r != -ENOENT && r != -ECANCELED)
		record_failure(job);
	else if (r == 0 && job->build.ran_indexer)
		log_line(&daemon->commons.logger, LOG_DEBUG, "%s, for uid %d: %" PRIu64 " ms",
			 job->subject, (int)job->user->uid, monotonic_ms() - job->started_ms);

	job->finished(job, r);
	if (job->cache_is_full)
		janitor_sweep(daemon);
	job_free(job);
	calls_wake(daemon);
}

void job_start(struct job *job, enum lane lane)
{
	job->build.lane = lane;
	job->build.next_lane = LANE_SLOW;
	job->task = (struct task){.run = run_build, .done = end_build, .owner = job->user->uid};
	pool_submit(job->user->daemon->pools[POOL_LANES + lane], &job->task);
}

void jobs_cancel(struct daemon *daemon)
{
	eventfd_write(daemon->commons.cancel_fd, 1);
}

void jobs_clear(struct jobs *jobs)
{
	for (size_t i = 0; i < RECENT_FAILURE_COUNT; i++)
		failure_clear(&jobs->failures[i]);
}
