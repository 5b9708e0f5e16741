#include "daemon/requests/request.h"

static int prepare(struct request *request, struct symd_error *err)
{
	/* A file can have any number of program headers. */
	return request_scan_module(request, request->message->list_segments->build_id,
				   PART_BIT(PART_SYMBOLS), err);
}

static int answer(struct request *request, struct symd_error *err)
{
	const struct part *part = request->views[0].ready.parts[PART_SYMBOLS];
	size_t count = part ? part->symbols.segment_count : 0;
	Symd__ListSegmentsReply *reply = request->reply.list_segments;
	reply->segments = messages_new(&request->arena, &symd__segment__descriptor, count);
	if (!reply->segments)
		return fail_reply_memory(err);

	reply->n_segments = count;
	for (size_t i = 0; i < count; i++) {
		const struct symd_segment *segment = &part->symbols.segments[i];
		reply->segments[i]->address = segment->elf_addr;
		reply->segments[i]->memory_size = segment->memory_size;
		reply->segments[i]->file_offset = segment->file_offset;
		reply->segments[i]->file_size = segment->file_size;
		reply->segments[i]->flags = segment->flags;
	}
	return 0;
}

static void read_json(struct json_reader *reader, UNUSED json_t *object, Symd__Request *message)
{
	message->list_segments->build_id = read_own_module(reader);
}

static int write_json(struct request *request, struct buffer *out, UNUSED struct symd_error *err)
{
	const struct part *part = request->views[0].ready.parts[PART_SYMBOLS];
	json_module_state(out, &request->views[0]);
	json_open(out, "results", '[');
	for (size_t i = 0; part && i < part->symbols.segment_count; i++) {
		const struct symd_segment *segment = &part->symbols.segments[i];
		json_open(out, NULL, '{');
		json_address(out, "address", segment->elf_addr);
		json_number(out, "memory_size", segment->memory_size);
		json_address(out, "offset", segment->file_offset);
		json_number(out, "file_size", segment->file_size);
		json_number(out, "flags", segment->flags);
		json_close(out, "}");
	}
	json_close(out, "]");
	return 0;
}

const struct handler list_segments_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = "",
	.read_json = read_json,
	.write_json = write_json,
};
