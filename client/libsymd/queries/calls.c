#include "libsymd/queries/fallback.h"

#define PIECE_SIZE 4096

struct calls_query {
	struct query query;
	const struct symd_address *addresses;
	uint8_t *verdicts;
};

static int answer(struct query *query, UNUSED struct symd_error *err)
{
	const struct calls_query *q = CONTAINER_OF(query, struct calls_query, query);
	for (size_t i = 0; i < query->item_count; i++)
		q->verdicts[i] = (uint8_t)index_find_call(&q->addresses[i]);
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct calls_query *q = CONTAINER_OF(query, struct calls_query, query);
	request->find_calls->batch = piece_encode_addresses(piece, query, q->addresses, PIECE_SIZE);
	return request->find_calls->batch;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct calls_query *q = CONTAINER_OF(query, struct calls_query, query);
	if (reply->find_calls->verdicts.len != piece->count)
		return -EPROTO;
	for (size_t i = 0; i < piece->count; i++)
		q->verdicts[piece->first + i] = reply->find_calls->verdicts.data[i];
	return 0;
}

static const struct query_type calls_type = {
	.body = SYMD__REQUEST__BODY_FIND_CALLS,
	.doing = "looking for calls",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

static int ask(struct batch *batch, const struct symd_address *addresses, size_t count,
	       uint8_t **ret, struct symd_error *err)
{
	int r = batch_add_addresses(batch, addresses, count, &(uint32_t){0}, err);
	if (r < 0)
		return r;

	struct calls_query q = {
		.query = {.batch = batch,
			  .parts = PART_BIT(PART_SYMBOLS) | PART_BIT(PART_CALLS),
			  .item_count = count},
		.addresses = addresses,
		.verdicts = arena_alloc(&batch->result->arena, count + 1),
	};
	if (!q.verdicts)
		return fail_memory(err, calls_type.doing);
	*ret = q.verdicts;
	return query_run(&calls_type, &q.query, err);
}

static int fall_back(struct batch *batch, const struct symd_address *addresses, size_t count,
		     uint8_t *verdicts, struct symd_error *err)
{
	struct fallback fallback;
	int r = fallback_begin(&fallback, batch, count, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (server_has_other_code(&addresses[i]))
			verdicts[i] = 0;
		if (!verdicts[i])
			r = fallback_add(&fallback, addresses, i, NULL, err);
	}
	if (r < 0 || !fallback.count)
		return r;

	uint8_t *local;
	r = ask(fallback_batch(&fallback), fallback.addresses, fallback.count, &local, err);
	for (size_t i = 0; r == 0 && i < fallback.count; i++)
		verdicts[fallback.positions[i]] = local[i];
	return r;
}

int symd_find_calls(struct symd *symd, const struct symd_address *addresses, size_t count,
		    struct symd_result *result, const uint8_t **ret, struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	uint8_t *verdicts = NULL;
	int r = ask(&batch, addresses, count, &verdicts, err);
	*ret = verdicts;
	if (r < 0 || !symd->connection.server)
		return r;
	return fall_back(&batch, addresses, count, verdicts, err);
}
