#include "daemon/requests/handlers.h"
#include "daemon/statistics.h"

#define MAX_LISTED_JOBS 256

static bool list_counters(struct call *call, Symd__StatusReply *reply)
{
	struct statistic statistics[STATISTIC_COUNT];
	statistics_read(call->daemon, statistics);
	reply->counters = messages_new(call, &symd__counter__descriptor, STATISTIC_COUNT);
	for (size_t i = 0; reply->counters && i < STATISTIC_COUNT; i++) {
		Symd__Counter *counter = reply->counters[reply->n_counters++];
		counter->name = (char *)statistics[i].name;
		counter->value = statistics[i].value;
		counter->limit = statistics[i].limit;
	}
	return reply->counters;
}

static bool list_jobs(struct call *call, Symd__StatusReply *reply, uint64_t now_ms)
{
	size_t room = MIN(call->daemon->users.used[RESOURCE_JOBS], MAX_LISTED_JOBS);
	reply->jobs = messages_new(call, &symd__job__descriptor, room);
	const struct job *job;
	TAILQ_FOREACH(job, &call->daemon->jobs.running, link) {
		if (!reply->jobs || reply->n_jobs == room)
			break;
		if (!user_may_see(call->user, job->user->uid))
			continue;
		Symd__Job *listed = reply->jobs[reply->n_jobs++];
		listed->subject = text_to_wire(job->subject);
		listed->uid = job->user->uid;
		listed->age_ms = now_ms - job->started_ms;
		listed->percent_done = job->build.percent_done;
	}
	return reply->jobs;
}

static bool list_failures(struct call *call, Symd__StatusReply *reply, uint64_t now_ms)
{
	const struct jobs *jobs = &call->daemon->jobs;
	reply->failures = messages_new(call, &symd__job__descriptor, RECENT_FAILURE_COUNT);
	for (size_t i = 1; reply->failures && i <= RECENT_FAILURE_COUNT; i++) {
		const struct job_failure *failure =
			&jobs->failures[(jobs->next_failure - i) % RECENT_FAILURE_COUNT];
		if (!failure->subject || !user_may_see(call->user, failure->uid))
			continue;
		Symd__Job *listed = reply->failures[reply->n_failures++];
		listed->subject = text_to_wire(failure->subject);
		listed->uid = failure->uid;
		listed->age_ms = now_ms - failure->time_ms;
		listed->reason = text_to_wire(failure->reason);
	}
	return reply->failures;
}

static int answer(struct call *call, struct symd_error *err)
{
	uint64_t now_ms = monotonic_ms();
	Symd__StatusReply *reply = reply_body_new(call, &symd__status_reply__descriptor);
	if (!reply || !list_counters(call, reply) || !list_jobs(call, reply, now_ms) ||
	    !list_failures(call, reply, now_ms))
		return fail_reply_memory(err);

	reply->pid = (uint32_t)getpid();
	reply->release = (char *)SYMD_VERSION;
	reply->uptime_ms = now_ms - call->daemon->started_ms;
	reply->cache_dir = text_to_wire(call->daemon->commons.config->cache_dir);
	return 0;
}

const struct handler status_handler = {
	.body = SYMD__REQUEST__BODY_STATUS,
	.answer = answer,
};
