#include "daemon/requests/batch.h"
#include "daemon/requests/handlers.h"
#include "daemon/requests/samples.h"
#include "unwind/rules.h"

static int prepare(struct call *call, struct symd_error *err)
{
	const Symd__UnwindStepsRequest *request = call->request->unwind_steps;
	int r = samples_check(request->registers, request->stacks, batch_size(request->batch), err);
	return r < 0 ? r : batch_prepare(call, request->batch, PART_BIT(PART_UNWIND), err);
}

static bool allocate_reply(struct call *call, size_t count, Symd__UnwindStepsReply *reply)
{
	uint8_t *bytes = arena_alloc(&call->arena, 3 * count);
	reply->callers = arena_alloc(&call->arena, sizeof(*reply->callers));
	if (!bytes || !reply->callers)
		return false;
	reply->statuses = (ProtobufCBinaryData){count, bytes};
	reply->stops = (ProtobufCBinaryData){count, bytes + count};
	reply->found_by = (ProtobufCBinaryData){count, bytes + 2 * count};
	return registers_reserve(reply->callers, count, SYMD_MAX_REGISTERS, &call->arena);
}

static void take_steps(const Symd__UnwindStepsRequest *request, const struct found_rule *found,
		       Symd__UnwindStepsReply *reply)
{
	struct thread thread = {0};
	for (size_t i = 0, next_value = 0; i < reply->statuses.len; i++) {
		bool has_rule = found[i].rule != UNWIND_NO_RULE;
		struct symd_rule rule =
			has_rule ? found_rule_view(&found[i]) : (struct symd_rule){0};
		thread.memory = sample_memory(request->stacks, i);
		registers_take(request->registers, i, &next_value, &thread.registers);

		enum symd_stop stop = step_by_answer(
			&thread, found[i].status, has_rule ? &rule : NULL, request->address_bits);
		reply->statuses.data[i] = (uint8_t)found[i].status;
		reply->stops.data[i] = (uint8_t)stop;
		reply->found_by.data[i] = stop ? 0 : (uint8_t)found_by_rule(&rule);
		registers_append(reply->callers, &thread.registers, UINT64_MAX);
	}
}

static int answer(struct call *call, struct symd_error *err)
{
	const Symd__UnwindStepsRequest *request = call->request->unwind_steps;
	size_t count = batch_size(request->batch);
	Symd__UnwindStepsReply *reply = reply_body_new(call, &symd__unwind_steps_reply__descriptor);
	const struct symd_address *queries = batch_queries(call, request->batch);
	struct found_rule *found = arena_array(&call->arena, count, sizeof(*found));
	if (!reply || !queries || !found || !allocate_reply(call, count, reply))
		return fail_reply_memory(err);

	index_find_rules(queries, count, found);
	take_steps(request, found, reply);
	return 0;
}

const struct handler unwind_steps_handler = {
	.body = SYMD__REQUEST__BODY_UNWIND_STEPS,
	.prepare = prepare,
	.answer = answer,
};
