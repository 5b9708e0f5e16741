#include "daemon/requests/handlers.h"

static int prepare(struct call *call, struct symd_error *err)
{
	/* A file can have any number of program headers. */
	call_weigh(call, SIZE_MAX);
	return call_need(call, &call->request->list_segments->build_id, 1, PART_BIT(PART_SYMBOLS),
			 err);
}

static int answer(struct call *call, struct symd_error *err)
{
	const struct part *part = call->needs[0].index.parts[PART_SYMBOLS];
	size_t count = part ? part->symbols.segment_count : 0;
	Symd__ListSegmentsReply *reply =
		reply_body_new(call, &symd__list_segments_reply__descriptor);
	if (!reply || !(reply->segments = messages_new(call, &symd__segment__descriptor, count)))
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

const struct handler list_segments_handler = {
	.body = SYMD__REQUEST__BODY_LIST_SEGMENTS,
	.prepare = prepare,
	.answer = answer,
};
