/* The public calls that are about the daemon itself. */
#include "libsymd/modules/result.h"

static const struct symd_job *describe_jobs(Symd__Job *const *jobs, size_t count,
					    struct symd_result *result)
{
	struct symd_job *list = arena_array(&result->arena, count, sizeof(*list));
	for (size_t i = 0; list && i < count; i++) {
		const char *subject = result_text(result, jobs[i]->subject);
		const char *reason = result_text(result, jobs[i]->reason);
		if (!subject || !reason)
			return NULL;
		list[i] = (struct symd_job){subject, *reason ? reason : NULL, jobs[i]->age_ms,
					    jobs[i]->uid, jobs[i]->percent_done};
	}
	return list;
}

int symd_daemon_describe(struct symd *symd, struct symd_result *result,
			 const struct symd_daemon_info **ret, struct symd_error *err)
{
	result_reset(result);
	struct arena *arena = &result->arena;
	Symd__StatusRequest request = SYMD__STATUS_REQUEST__INIT;
	struct client_call call = CALL(STATUS, .status = &request);
	int r = connection_call(&symd->connection, &call, 1, arena, err);
	if (r < 0)
		return r;

	const Symd__StatusReply *reply = call.reply->status;
	struct symd_daemon_info *info = arena_alloc(arena, sizeof(*info));
	struct symd_counter *counters = arena_array(arena, reply->n_counters, sizeof(*counters));
	const char *socket_path = result_text(result, text_to_wire(symd->connection.path));
	const char *cache_dir = result_text(result, reply->cache_dir);
	if (!info || !counters || !socket_path || !cache_dir)
		return fail_memory(err, "describing the daemon");

	for (size_t i = 0; i < reply->n_counters; i++) {
		const Symd__Counter *counter = reply->counters[i];
		counters[i] = (struct symd_counter){counter->name, counter->value, counter->limit};
	}
	*info = (struct symd_daemon_info){
		.pid = reply->pid,
		.release = reply->release,
		.uptime_ms = reply->uptime_ms,
		.socket_path = socket_path,
		.cache_dir = cache_dir,
		.counters = counters,
		.counter_count = reply->n_counters,
		.jobs = describe_jobs(reply->jobs, reply->n_jobs, result),
		.job_count = reply->n_jobs,
		.failures = describe_jobs(reply->failures, reply->n_failures, result),
		.failure_count = reply->n_failures,
	};
	*ret = info;
	return info->jobs && info->failures ? 0 : fail_memory(err, "describing the daemon");
}

static const char *const *name_parts(const Symd__PartKind *kinds, size_t count, struct arena *arena)
{
	const char **names = arena_calloc(arena, count + 1, sizeof(*names));
	for (size_t i = 0; names && i < count; i++)
		names[i] = result_part_name(kinds[i]);
	return names;
}

int symd_daemon_list_cache(struct symd *symd, uint32_t flags, struct symd_result *result,
			   const struct symd_cached_module **ret, size_t *ret_count,
			   struct symd_error *err)
{
	if (flags & ~(uint32_t)SYMD_CACHE_VERIFY)
		return fail(err, EINVAL, "unknown cache flags in %#x", flags);

	result_reset(result);
	Symd__ListCacheRequest request = SYMD__LIST_CACHE_REQUEST__INIT;
	request.verify = flags & SYMD_CACHE_VERIFY;
	struct client_call call = CALL(LIST_CACHE, .list_cache = &request);
	int r = connection_call(&symd->connection, &call, 1, &result->arena, err);
	if (r < 0)
		return r;

	const Symd__ListCacheReply *reply = call.reply->list_cache;
	struct symd_cached_module *modules =
		arena_array(&result->arena, reply->n_modules, sizeof(*modules));
	if (!modules)
		return fail_memory(err, "listing the cache");
	for (size_t i = 0; i < reply->n_modules; i++) {
		const Symd__CachedModule *module = reply->modules[i];
		modules[i] = (struct symd_cached_module){
			.build_id = module->build_id.data,
			.build_id_size = module->build_id.len,
			.size = module->size,
			.used_unix_ms = module->used_unix_ms,
			.parts = name_parts(module->parts, module->n_parts, &result->arena),
			.damaged = name_parts(module->damaged, module->n_damaged, &result->arena),
			.shared = module->shared != 0,
			.uid = module->uid,
		};
		if (!modules[i].parts || !modules[i].damaged)
			return fail_memory(err, "listing the cache");
	}
	*ret = modules;
	*ret_count = reply->n_modules;
	return 0;
}

int symd_daemon_stop(struct symd *symd, struct symd_error *err)
{
	return connection_stop_daemon(&symd->connection, err);
}
