#include "libsymd/queries/query.h"

/* Its one item is the module. */
struct segments_query {
	struct query query;
	const struct symd_segment *segments;
	size_t count;
};

static int answer(struct query *query, UNUSED struct symd_error *err)
{
	struct segments_query *q = CONTAINER_OF(query, struct segments_query, query);
	const struct symbols_part *part = &query_module(query)->parts[PART_SYMBOLS]->symbols;
	q->segments = part->segments;
	q->count = part->segment_count;
	return 0;
}

static bool encode(UNUSED struct query *query, struct piece *piece, Symd__Request *request)
{
	request->list_segments->build_id = piece->build_ids[0];
	return true;
}

static int decode(struct query *query, UNUSED struct piece *piece, const Symd__Reply *reply)
{
	struct segments_query *q = CONTAINER_OF(query, struct segments_query, query);
	q->count = reply->list_segments->n_segments;
	struct symd_segment *segments =
		arena_array(query_arena(query), q->count, sizeof(*segments));
	if (!segments)
		return -ENOMEM;
	for (size_t i = 0; i < q->count; i++) {
		const Symd__Segment *from = reply->list_segments->segments[i];
		segments[i] = (struct symd_segment){
			.elf_addr = from->address,
			.memory_size = from->memory_size,
			.file_offset = from->file_offset,
			.file_size = from->file_size,
			.flags = from->flags,
		};
	}
	q->segments = segments;
	return 0;
}

static const struct query_type segments_type = {
	.body = SYMD__REQUEST__BODY_LIST_SEGMENTS,
	.doing = "listing segments",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

int symd_list_segments(struct symd_module *module, struct symd_result *result,
		       const struct symd_segment **ret, size_t *ret_count, struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	if (module->segment_count) {
		size_t size = module->segment_count * sizeof(*module->segments);
		struct symd_segment *copy = arena_alloc(&result->arena, size);
		if (!copy)
			return fail_memory(err, segments_type.doing);
		*ret = memcpy(copy, module->segments, size);
		*ret_count = module->segment_count;
		return 0;
	}

	struct segments_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_SYMBOLS), .item_count = 1},
	};
	int r = query_run(&segments_type, &q.query, err);
	*ret = q.segments;
	*ret_count = q.count;
	return r;
}

int symd_mapping_bias(const struct symd_mapping *mapping, struct symd_result *result, uint64_t *ret,
		      struct symd_error *err)
{
	if (!mapping->module)
		return fail(err, ENODATA, "the mapping has no module");
	struct symd_module layout = {0};
	int r = symd_list_segments(mapping->module, result, &layout.segments, &layout.segment_count,
				   err);
	if (r < 0)
		return r;

	uint64_t elf_addr =
		index_place_code(&layout, mapping->file_offset, mapping->end - mapping->start);
	if (elf_addr == SYMD_NO_ADDRESS)
		return fail(err, ENODATA, "the mapping holds no code of %s",
			    module_name(client_module_of(mapping->module)));
	*ret = mapping->start - elf_addr;
	return 0;
}
