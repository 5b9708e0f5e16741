#include "libsymd/queries/query.h"

#define LISTING_SIZES "listing stack sizes"

/* Its one item is the module, which is finished with the last page. */
struct sizes_query {
	struct query query;
	struct symd_stack_size *sizes; /* in the result's arena */
	size_t count;
	size_t total_count;
};

static int answer(struct query *query, struct symd_error *err)
{
	struct sizes_query *q = CONTAINER_OF(query, struct sizes_query, query);
	const struct symbols_part *part = &query_module(query)->parts[PART_SYMBOLS]->symbols;
	q->count = part->stack_size_count;
	q->sizes = arena_array(query_arena(query), q->count, sizeof(*q->sizes));
	if (!q->sizes)
		return fail_memory(err, LISTING_SIZES);
	for (size_t i = 0; i < q->count; i++)
		q->sizes[i] = (struct symd_stack_size){.elf_addr = part->stack_sizes[i].elf_addr,
						       .size = part->stack_sizes[i].size};
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	request->list_stack_sizes->build_id = piece->build_ids[0];
	request->list_stack_sizes->first = CONTAINER_OF(query, struct sizes_query, query)->count;
	return true;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	struct sizes_query *q = CONTAINER_OF(query, struct sizes_query, query);
	const Symd__ListStackSizesReply *body = reply->list_stack_sizes;
	if (!q->sizes)
		q->total_count = body->total_count;
	size_t count = body->n_addresses;
	size_t left = q->total_count - q->count;
	if (body->total_count != q->total_count || body->n_sizes != count || count > left ||
	    (left && !count))
		return -EPROTO;
	if (!q->sizes)
		q->sizes = arena_array(query_arena(query), q->total_count, sizeof(*q->sizes));
	if (!q->sizes)
		return -ENOMEM;

	for (size_t i = 0; i < count; i++)
		q->sizes[q->count++] = (struct symd_stack_size){.elf_addr = body->addresses[i],
								.size = body->sizes[i]};
	if (count < left)
		piece->count = 0;
	return 0;
}

static const struct query_type sizes_type = {
	.body = SYMD__REQUEST__BODY_LIST_STACK_SIZES,
	.doing = LISTING_SIZES,
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

/* Gives each size the functions that start at its address. */
static int name_sizes(struct batch *batch, struct symd_stack_size *sizes, size_t count,
		      uint32_t flags, struct symd_error *err)
{
	struct symd_range *ranges = arena_array(&batch->result->arena, count, sizeof(*ranges));
	if (!ranges)
		return fail_memory(err, LISTING_SIZES);
	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct symd_range){.start = sizes[i].elf_addr,
						.end = add_saturating(sizes[i].elf_addr, 1)};
	int r = batch_list_symbols(batch, ranges, count, flags, err);
	if (r < 0)
		return r;

	struct listing *listing = &batch->result->listing;
	struct symd_symbol *kept = listing->symbols.items;
	ARRAY_FOREACH(symbol, &listing->symbols) {
		struct symd_stack_size *size = &sizes[symbol->range_index];
		if (!(symbol->flags & SYMD_SYMBOL_FUNCTION))
			continue;
		if (size->symbol_count++ == 0)
			size->symbols = kept;
		*kept++ = *symbol;
	}
	return 0;
}

int symd_list_stack_sizes(struct symd_module *module, uint32_t flags, struct symd_result *result,
			  const struct symd_stack_size **ret, size_t *ret_count,
			  struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	struct sizes_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_SYMBOLS), .item_count = 1},
	};
	int r = query_run(&sizes_type, &q.query, err);
	*ret = q.sizes;
	*ret_count = q.count;
	return r < 0 ? r : name_sizes(&batch, q.sizes, q.count, flags, err);
}
