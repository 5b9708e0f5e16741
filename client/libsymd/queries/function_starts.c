#include "libsymd/queries/query.h"
#include "unwind/rules.h"

#define PIECE_SIZE 2048

struct starts_query {
	struct query query;
	const struct symd_address *addresses;
	uint64_t *starts;
};

static int answer(struct query *query, UNUSED struct symd_error *err)
{
	const struct starts_query *q = CONTAINER_OF(query, struct starts_query, query);
	for (size_t i = 0; i < query->item_count; i++)
		q->starts[i] = index_find_function_start(&q->addresses[i]);
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct starts_query *q = CONTAINER_OF(query, struct starts_query, query);
	request->unwind_rules->function_starts = true;
	request->unwind_rules->batch =
		piece_encode_addresses(piece, query, q->addresses, PIECE_SIZE);
	return request->unwind_rules->batch;
}

/* An older daemon gives none. */
static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct starts_query *q = CONTAINER_OF(query, struct starts_query, query);
	const Symd__UnwindRulesReply *body = reply->unwind_rules;
	if (body->n_function_starts && body->n_function_starts != piece->count)
		return -EPROTO;
	for (size_t i = 0; i < piece->count; i++)
		q->starts[piece->first + i] =
			body->n_function_starts ? body->function_starts[i] : SYMD_NO_ADDRESS;
	return 0;
}

static const struct query_type starts_type = {
	.body = SYMD__REQUEST__BODY_UNWIND_RULES,
	.doing = "looking for the starts of functions",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

int symd_find_function_starts(struct symd *symd, const struct symd_address *addresses, size_t count,
			      struct symd_result *result, const uint64_t **ret,
			      struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	int r = batch_add_addresses(&batch, addresses, count, &(uint32_t){0}, err);
	if (r < 0)
		return r;

	struct starts_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_UNWIND), .item_count = count},
		.addresses = addresses,
		.starts = arena_array(&result->arena, count + 1, sizeof(*q.starts)),
	};
	if (!q.starts)
		return fail_memory(err, starts_type.doing);
	*ret = q.starts;
	return query_run(&starts_type, &q.query, err);
}
