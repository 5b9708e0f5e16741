#include "daemon/requests/request.h"

static int prepare(struct request *request, struct symd_error *err)
{
	return request_scan_module(request, request->message->list_stack_sizes->build_id,
				   PART_BIT(PART_SYMBOLS), err);
}

static int answer(struct request *request, struct symd_error *err)
{
	const struct part *part = request->views[0].ready.parts[PART_SYMBOLS];
	size_t total = part ? part->symbols.stack_size_count : 0;
	size_t first = MIN(request->message->list_stack_sizes->first, total);
	size_t count = MIN(total - first, MAX_BATCH);

	Symd__ListStackSizesReply *reply = request->reply.list_stack_sizes;
	if (!ADD_COLUMN(&request->arena, reply, addresses, count) ||
	    !ADD_COLUMN(&request->arena, reply, sizes, count))
		return fail_reply_memory(err);

	reply->total_count = total;
	for (size_t i = 0; i < count; i++) {
		reply->addresses[i] = part->symbols.stack_sizes[first + i].elf_addr;
		reply->sizes[i] = part->symbols.stack_sizes[first + i].size;
	}
	return 0;
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->list_stack_sizes->build_id = read_own_module(reader);
	message->list_stack_sizes->first = read_number(reader, object, "first");
}

static int write_json(struct request *request, struct buffer *out, UNUSED struct symd_error *err)
{
	const struct part *part = request->views[0].ready.parts[PART_SYMBOLS];
	size_t total = part ? part->symbols.stack_size_count : 0;
	size_t first = request->message->list_stack_sizes->first;

	json_number(out, "total_count", total);
	json_module_state(out, &request->views[0]);
	json_open(out, "results", '[');
	for (size_t i = first; i < total && i - first < MAX_BATCH; i++) {
		json_open(out, NULL, '{');
		json_address(out, "address", part->symbols.stack_sizes[i].elf_addr);
		json_number(out, "size", part->symbols.stack_sizes[i].size);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler list_stack_sizes_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "first",
	.read_json = read_json,
	.write_json = write_json,
};
