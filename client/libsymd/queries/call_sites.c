#include "libsymd/queries/query.h"

#define PIECE_SIZE 256

struct call_sites_query {
	struct query query;
	const struct symd_address *addresses;
	struct symd_call_sites *answers;
};

static int answer(struct query *query, struct symd_error *err)
{
	const struct call_sites_query *q = CONTAINER_OF(query, struct call_sites_query, query);
	for (size_t i = 0; i < query->item_count; i++)
		if (!index_find_call_sites(&q->addresses[i], query_arena(query), &q->answers[i]))
			return fail_memory(err, "looking for call sites");
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct call_sites_query *q = CONTAINER_OF(query, struct call_sites_query, query);
	request->find_call_sites->batch =
		piece_encode_addresses(piece, query, q->addresses, PIECE_SIZE);
	return request->find_call_sites->batch;
}

static bool has_columns(const Symd__FindCallSitesReply *body, size_t count)
{
	uint64_t site_count = 0;
	for (size_t i = 0; i < body->n_site_counts; i++)
		site_count += body->site_counts[i];
	return body->has_dwarf.len == count && body->n_entries == count &&
	       body->n_site_counts == count && body->n_addresses == site_count &&
	       body->flags.len == site_count && body->n_targets == site_count &&
	       body->n_target_names == site_count;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct call_sites_query *q = CONTAINER_OF(query, struct call_sites_query, query);
	const Symd__FindCallSitesReply *body = reply->find_call_sites;
	if (!has_columns(body, piece->count))
		return -EPROTO;
	struct symd_call_site *sites =
		arena_array(query_arena(query), body->n_addresses + 1, sizeof(*sites));
	if (!sites)
		return -ENOMEM;

	struct reply_strings strings = reply_strings_of(body->strings);
	for (size_t i = 0; i < body->n_addresses; i++)
		sites[i] = (struct symd_call_site){
			.elf_addr = body->addresses[i],
			.flags = body->flags.data[i] & SYMD_RETURN_ADDRESS,
			.target_addr = body->targets[i],
			.target_name = reply_string(&strings, body->target_names[i]),
		};
	for (size_t i = 0; i < piece->count; sites += body->site_counts[i++])
		q->answers[piece->first + i] = (struct symd_call_sites){
			.entry_addr = body->entries[i],
			.sites = sites,
			.site_count = body->site_counts[i],
			.has_dwarf = body->has_dwarf.data[i],
		};
	return strings.damaged ? -EPROTO : 0;
}

static const struct query_type call_sites_type = {
	.body = SYMD__REQUEST__BODY_FIND_CALL_SITES,
	.doing = "looking for call sites",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

int symd_find_call_sites(struct symd *symd, const struct symd_address *addresses, size_t count,
			 struct symd_result *result, const struct symd_call_sites **ret,
			 struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	int r = batch_add_addresses(&batch, addresses, count, &(uint32_t){0}, err);
	if (r < 0)
		return r;

	struct call_sites_query q = {
		.query = {.batch = &batch,
			  .parts = PART_BIT(PART_SYMBOLS) | PART_BIT(PART_CALL_SITES),
			  .item_count = count},
		.addresses = addresses,
		.answers = arena_array(&result->arena, count + 1, sizeof(*q.answers)),
	};
	if (!q.answers)
		return fail_memory(err, call_sites_type.doing);
	*ret = q.answers;
	return query_run(&call_sites_type, &q.query, err);
}
