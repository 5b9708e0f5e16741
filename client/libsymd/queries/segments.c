#include "libsymd/queries/one_module.h"

#define SYMBOLS PART_BIT(PART_SYMBOLS)

static int ask_daemon(struct batch *batch, const struct symd_segment **ret, size_t *ret_count,
		      struct symd_error *err)
{
	Symd__ListSegmentsRequest request = SYMD__LIST_SEGMENTS_REQUEST__INIT;
	request.build_id = bytes_to_wire(batch_module(batch)->build_id);
	struct call call = CALL(LIST_SEGMENTS, .list_segments = &request);
	int r = batch_call_one(batch, &call, SYMBOLS, err);
	if (r < 0)
		return r;

	size_t count = call.reply->list_segments->n_segments;
	struct symd_segment *segments =
		arena_array(&batch->result->arena, count, sizeof(*segments));
	if (!segments)
		return fail_memory(err, "listing segments");
	for (size_t i = 0; i < count; i++) {
		const Symd__Segment *from = call.reply->list_segments->segments[i];
		segments[i] =
			(struct symd_segment){from->address, from->memory_size, from->file_offset,
					      from->file_size, from->flags};
	}
	*ret = segments;
	*ret_count = count;
	return 0;
}

int symd_list_segments(struct symd_module *handle, struct symd_result *result,
		       const struct symd_segment **ret, size_t *ret_count, struct symd_error *err)
{
	struct client_module *module = client_module_of(handle);
	struct batch batch;
	int r = batch_begin_one(&batch, module, result, SYMBOLS, err);
	if (r < 0)
		return r;
	if (!client_maps(module->symd))
		return ask_daemon(&batch, ret, ret_count, err);

	const struct symbols_part *part = &module->index.parts[PART_SYMBOLS]->symbols;
	*ret = part->segments;
	*ret_count = part->segment_count;
	return 0;
}
