#include "daemon/requests/request.h"
#include "daemon/requests/statistics.h"

#define MAX_LISTED_JOBS 256

static bool list_counters(struct request *request, Symd__StatusReply *reply)
{
	struct statistic statistics[STATISTIC_COUNT];
	statistics_read(request->globals, request->user->users, statistics);
	reply->counters =
		messages_new(&request->arena, &symd__counter__descriptor, STATISTIC_COUNT);
	for (size_t i = 0; reply->counters && i < STATISTIC_COUNT; i++) {
		Symd__Counter *counter = reply->counters[reply->n_counters++];
		counter->name = (char *)statistics[i].name;
		counter->value = statistics[i].value;
		counter->limit = statistics[i].limit;
	}
	return reply->counters;
}

/* The protocol has one uid for all HTTP clients. */
static uint32_t listed_uid(owner_id owner)
{
	return owner_is_tenant(owner) ? SHARED_OWNER : (uint32_t)owner;
}

static bool list_jobs(struct request *request, Symd__StatusReply *reply, uint64_t now_ms)
{
	size_t room = MIN(request->user->users->used[RESOURCE_JOBS], MAX_LISTED_JOBS);
	reply->jobs = messages_new(&request->arena, &symd__job__descriptor, room);
	const struct job *job;
	TAILQ_FOREACH(job, &request->dispatcher->modules->jobs.running, link) {
		if (!reply->jobs || reply->n_jobs == room)
			break;
		if (!user_may_see(request->user, job->user->uid))
			continue;
		Symd__Job *listed = reply->jobs[reply->n_jobs++];
		listed->subject = text_to_wire(job->subject);
		listed->uid = listed_uid(job->user->uid);
		listed->age_ms = now_ms - job->started_ms;
		listed->percent_done = job->build.percent_done;
	}
	return reply->jobs;
}

static bool list_failures(struct request *request, Symd__StatusReply *reply, uint64_t now_ms)
{
	const struct jobs *jobs = &request->dispatcher->modules->jobs;
	reply->failures =
		messages_new(&request->arena, &symd__job__descriptor, RECENT_FAILURE_COUNT);
	for (size_t i = 1; reply->failures && i <= RECENT_FAILURE_COUNT; i++) {
		const struct job_failure *failure =
			&jobs->failures[(jobs->next_failure - i) % RECENT_FAILURE_COUNT];
		if (!failure->subject || !user_may_see(request->user, failure->uid))
			continue;
		Symd__Job *listed = reply->failures[reply->n_failures++];
		listed->subject = text_to_wire(failure->subject);
		listed->uid = listed_uid(failure->uid);
		listed->age_ms = now_ms - failure->time_ms;
		listed->reason = text_to_wire(failure->error.message);
	}
	return reply->failures;
}

static int answer(struct request *request, struct symd_error *err)
{
	uint64_t now_ms = monotonic_ms();
	Symd__StatusReply *reply = request->reply.status;
	if (!list_counters(request, reply) || !list_jobs(request, reply, now_ms) ||
	    !list_failures(request, reply, now_ms))
		return fail_reply_memory(err);

	reply->pid = (uint32_t)getpid();
	reply->release = (char *)SYMD_VERSION;
	reply->uptime_ms = now_ms - request->dispatcher->loop->started_ms;
	reply->cache_dir = text_to_wire(request->globals->config->cache_dir);
	return 0;
}

static void write_jobs(struct buffer *out, const char *key, Symd__Job *const *jobs, size_t count)
{
	json_open(out, key, '[');
	for (size_t i = 0; i < count; i++) {
		json_open(out, NULL, '{');
		json_string(out, "subject", (const char *)jobs[i]->subject.data);
		json_number(out, "age_ms", jobs[i]->age_ms);
		json_known_number(out, "percent_done", jobs[i]->percent_done);
		json_string(out, "reason", (const char *)jobs[i]->reason.data);
		json_close(out, "}");
	}
	json_close(out, "]");
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	int r = answer(request, err);
	if (r < 0)
		return r;

	const Symd__StatusReply *reply = request->reply.status;
	json_string(out, "release", reply->release);
	json_number(out, "uptime_ms", reply->uptime_ms);
	json_open(out, "counters", '{');
	for (size_t i = 0; i < reply->n_counters; i++)
		json_number(out, reply->counters[i]->name, reply->counters[i]->value);
	json_close(out, "}");
	json_open(out, "limits", '{');
	for (size_t i = 0; i < reply->n_counters; i++)
		json_known_number(out, reply->counters[i]->name, reply->counters[i]->limit);
	json_close(out, "}");
	write_jobs(out, "jobs", reply->jobs, reply->n_jobs);
	write_jobs(out, "failures", reply->failures, reply->n_failures);
	return 0;
}

const struct handler status_handler = {
	.answer = answer,
	.json_members = "",
	.write_json = write_json,
};
