#include "daemon/requests/handlers/batch.h"

static int prepare(struct request *request, struct symd_error *err)
{
	return batch_prepare(request, request->message->find_calls->batch,
			     PART_BIT(PART_SYMBOLS) | PART_BIT(PART_CALLS), err);
}

static int answer(struct request *request, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->find_calls->batch;
	Symd__FindCallsReply *reply = request->reply.find_calls;
	const struct symd_address *addresses = batch_addresses(request, batch);
	if (!addresses || !ADD_BYTE_COLUMN(&request->arena, reply, verdicts, batch_size(batch)))
		return fail_reply_memory(err);
	for (size_t i = 0; i < batch_size(batch); i++)
		reply->verdicts.data[i] = (uint8_t)index_find_call(&addresses[i]);
	return 0;
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->find_calls->batch = batch_read_json(reader, object);
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->find_calls->batch;
	const struct symd_address *addresses = batch_addresses(request, batch);
	if (!addresses)
		return fail_reply_memory(err);

	json_open(out, "results", '[');
	for (size_t i = 0; i < batch_size(batch) && json_has_room(out); i++) {
		enum symd_call_verdict verdict = index_find_call(&addresses[i]);
		json_open(out, NULL, '{');
		json_address(out, "address", addresses[i].address);
		if (verdict != SYMD_CALLS_UNKNOWN)
			json_bool(out, "after_call", verdict == SYMD_AFTER_CALL);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler find_calls_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = BATCH_MEMBERS,
	.read_json = read_json,
	.write_json = write_json,
};
