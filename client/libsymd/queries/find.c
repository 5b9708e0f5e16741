#include "libsymd/queries/query.h"

/* What a name's tag and length take in a request, at most. */
#define NAME_OVERHEAD 8

/* Its matches go in the result. */
struct find_query {
	struct query query;
	const char *const *names;
};

static int answer(struct query *query, struct symd_error *err)
{
	const char *const *names = CONTAINER_OF(query, struct find_query, query)->names;
	const struct symbols_part *part = &query_module(query)->parts[PART_SYMBOLS]->symbols;
	match_array *matches = &query->batch->result->matches;
	for (size_t i = 0; i < query->item_count; i++)
		if (!symbols_find(part, bytes_of(names[i], strlen(names[i])), i, matches))
			return fail_memory(err, "finding names");
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const char *const *names = CONTAINER_OF(query, struct find_query, query)->names;
	Symd__FindRequest *body = request->find;
	body->build_id = piece->build_ids[0];
	body->names = arena_array(query_arena(query), piece->count, sizeof(*body->names));
	if (!body->names)
		return false;

	size_t most_bytes = query->batch->symd->connection.greeting.max_request_bytes / 2;
	size_t bytes = 0;
	do {
		ProtobufCBinaryData name = text_to_wire(names[piece->first + body->n_names]);
		body->names[body->n_names++] = name;
		bytes += name.len + NAME_OVERHEAD;
	} while (body->n_names < piece->count && bytes < most_bytes);
	piece->count = body->n_names;
	return true;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const Symd__FindReply *body = reply->find;
	match_array *matches = &query->batch->result->matches;
	size_t count = body->n_name_indexes;
	if (body->n_addresses != count || body->n_sizes != count ||
	    (body->n_versions && body->n_versions != count))
		return -EPROTO;
	if (!array_reserve(matches, count))
		return -ENOMEM;

	struct reply_strings strings = reply_strings_of(body->strings);
	for (size_t i = 0; i < count; i++) {
		strings.damaged |= body->name_indexes[i] >= piece->count;
		matches->items[matches->count++] = (struct symd_match){
			.name_index = piece->first + body->name_indexes[i],
			.elf_addr = body->addresses[i],
			.size = body->sizes[i],
			.version =
				body->n_versions ? reply_string(&strings, body->versions[i]) : NULL,
		};
	}
	return strings.damaged ? -EPROTO : 0;
}

static const struct query_type find_type = {
	.body = SYMD__REQUEST__BODY_FIND,
	.doing = "finding names",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

int symd_find(struct symd_module *module, const char *const *names, size_t count,
	      struct symd_result *result, const struct symd_match **ret, size_t *ret_count,
	      struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	if (!array_reserve(&result->matches, 1))
		return fail_memory(err, "finding names");

	struct find_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_SYMBOLS), .item_count = count},
		.names = names,
	};
	int r = query_run(&find_type, &q.query, err);
	*ret = result->matches.items;
	*ret_count = result->matches.count;
	return r;
}
