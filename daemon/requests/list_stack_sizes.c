#include "daemon/requests/handlers.h"

static int prepare(struct call *call, struct symd_error *err)
{
	call_weigh(call, SIZE_MAX);
	return call_need(call, &call->request->list_stack_sizes->build_id, 1,
			 PART_BIT(PART_SYMBOLS), err);
}

static int answer(struct call *call, struct symd_error *err)
{
	const struct part *part = call->needs[0].index.parts[PART_SYMBOLS];
	size_t total = part ? part->symbols.stack_size_count : 0;
	size_t first = MIN(call->request->list_stack_sizes->first, total);
	size_t count = MIN(total - first, MAX_BATCH);

	Symd__ListStackSizesReply *reply =
		reply_body_new(call, &symd__list_stack_sizes_reply__descriptor);
	uint64_t *columns = arena_array(&call->arena, 2 * count, sizeof(*columns));
	if (!reply || !columns)
		return fail_reply_memory(err);

	reply->total_count = total;
	reply->n_addresses = reply->n_sizes = count;
	reply->addresses = columns;
	reply->sizes = columns + count;
	for (size_t i = 0; i < count; i++) {
		reply->addresses[i] = part->symbols.stack_sizes[first + i].elf_addr;
		reply->sizes[i] = part->symbols.stack_sizes[first + i].size;
	}
	return 0;
}

const struct handler list_stack_sizes_handler = {
	.body = SYMD__REQUEST__BODY_LIST_STACK_SIZES,
	.prepare = prepare,
	.answer = answer,
};
