/* The public calls that are about the daemon itself. */
#include "client/result.h"

int symd_daemon_describe(struct symd *symd, struct symd_result *result,
			 const struct symd_daemon_info **ret, struct symd_error *err)
{
	result_reset(result);
	struct arena *arena = &result->arena;
	Symd__StatusRequest request = SYMD__STATUS_REQUEST__INIT;
	struct call call = CALL(STATUS, .status = &request);
	int r = connection_call(&symd->connection, &call, 1, arena, own_error(err));
	if (r < 0)
		return r;

	const Symd__StatusReply *reply = call.reply->status;
	struct symd_daemon_info *info = arena_alloc(arena, sizeof(*info));
	struct symd_counter *counters = arena_array(arena, reply->n_counters, sizeof(*counters));
	const char *socket_path = result_text(result, text_to_wire(symd->connection.path));
	const char *cache_dir = result_text(result, reply->cache_dir);
	if (!info || !counters || !socket_path || !cache_dir)
		return fail_memory(own_error(err), "describing the daemon");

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
	};
	*ret = info;
	return 0;
}

int symd_daemon_stop(struct symd *symd, struct symd_error *err)
{
	SCOPED(arena) arena = {0};
	return connection_stop_daemon(&symd->connection, &arena, own_error(err));
}
