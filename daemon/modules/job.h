/* The loop's half of a job: it takes a build from pool to pool, and keeps what `status` shows. */
#pragma once

#include "daemon/cache/build.h"
#include "daemon/modules/client_file.h"
#include "daemon/uploads/offering.h"

#define RECENT_FAILURE_COUNT 32

struct job {
	struct build build;       /* another thread's, from job_start() until `finished` */
	struct offering offering; /* likewise; its tenant is NULL unless it is a tenant's build */
	int (*run)(struct build *build);
	/* On the loop, with the result of `run`. The job is freed afterwards. */
	void (*finished)(struct job *job, int r);
	void *context;

	struct jobs *jobs;
	struct user *user;
	char *subject; /* such as "lines of /bin/ls" */
	uint64_t started_ms;
	int result;
	bool cache_is_full;
	bool is_owed; /* a client was answered early, and counts on this part being stored */
	struct task task;
	TAILQ_ENTRY(job) link;
};

struct job_failure {
	owner_id uid;
	uint64_t time_ms;
	char *subject; /* NULL in an unused entry */
	struct symd_error error;
};

struct jobs {
	struct globals *globals;
	struct callback on_cache_full; /* a job has taken the cache past its budget */

	TAILQ_HEAD(, job) running;
	struct job_failure failures[RECENT_FAILURE_COUNT]; /* a ring */
	size_t next_failure;
};

/* A job that may use `files`, and whose build the caller completes; NULL when memory ran out. */
struct job *job_new(struct jobs *jobs, struct user *user, struct client_file *const *files,
		    size_t file_count, const char *subject);
void job_start(struct job *job, enum pool_id pool);

bool jobs_any_is_owed(const struct jobs *jobs);
void jobs_clear(struct jobs *jobs);
