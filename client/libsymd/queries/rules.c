#include "unwind/rules.h"
#include "libsymd/queries/query.h"

#define PIECE_SIZE 2048
#define BLOCK_SIZE 256

struct rules_query {
	struct query query;
	const struct symd_address *addresses;
	struct symd_rule_answer *answers;
};

static int answer(struct query *query, struct symd_error *err)
{
	const struct rules_query *q = CONTAINER_OF(query, struct rules_query, query);
	struct symd_rule *rules =
		arena_array(query_arena(query), query->item_count, sizeof(*rules));
	if (!rules)
		return fail_memory(err, "looking up unwind rules");

	for (size_t first = 0; first < query->item_count; first += BLOCK_SIZE) {
		struct indexed_rule found[BLOCK_SIZE];
		size_t count = MIN(query->item_count - first, BLOCK_SIZE);
		index_find_rules(q->addresses + first, count, found);
		for (size_t i = 0; i < count; i++) {
			bool has_rule = found[i].rule != UNWIND_NO_RULE;
			if (has_rule)
				rules[first + i] = indexed_rule_view(&found[i]);
			q->answers[first + i] = (struct symd_rule_answer){
				.rule = has_rule ? &rules[first + i] : NULL,
				.start = found[i].start,
				.end = found[i].end,
				.elf_addr = found[i].elf_addr,
				.reason = found[i].reason,
				.status = found[i].status,
			};
		}
	}
	return 0;
}

static bool encode(struct query *query, struct piece *piece, Symd__Request *request)
{
	const struct rules_query *q = CONTAINER_OF(query, struct rules_query, query);
	request->unwind_rules->batch =
		piece_encode_addresses(piece, query, q->addresses, PIECE_SIZE);
	return request->unwind_rules->batch;
}

static bool has_rule_columns(const Symd__UnwindRulesReply *reply, size_t count)
{
	size_t rules = reply->sources.len;
	size_t items = reply->n_columns;
	return reply->statuses.len == count && reply->n_rules == count &&
	       reply->n_starts == count && reply->n_ends == count &&
	       (!reply->n_elf_addresses || reply->n_elf_addresses == count) &&
	       reply->flags.len == rules && reply->n_machines == rules &&
	       reply->n_return_columns == rules && reply->n_cfa_items == rules &&
	       reply->n_first_items == rules && reply->n_item_counts == rules &&
	       reply->recoveries.len == items && reply->n_operands == items &&
	       reply->n_expression_sizes == items;
}

/* Fills all but rule 0, which stands for none. False unless the rules are sound. */
static bool read_rules(const Symd__UnwindRulesReply *reply, struct symd_register_rule *items,
		       struct symd_rule *rules)
{
	for (size_t i = 0; i < reply->n_columns; i++) {
		items[i] = (struct symd_register_rule){
			(uint16_t)reply->columns[i], reply->recoveries.data[i],
			reply->expression_sizes[i], reply->operands[i]};
		if (!register_rule_is_sound(&items[i], reply->expressions.len))
			return false;
	}
	for (size_t i = 1; i < reply->sources.len; i++) {
		if (reply->cfa_items[i] >= reply->n_columns ||
		    (uint64_t)reply->first_items[i] + reply->item_counts[i] > reply->n_columns)
			return false;
		rules[i] = (struct symd_rule){
			.cfa = items[reply->cfa_items[i]],
			.registers = items + reply->first_items[i],
			.expressions = reply->expressions.data,
			.register_count = (uint16_t)reply->item_counts[i],
			.return_column = (uint16_t)reply->return_columns[i],
			.flags = reply->flags.data[i],
			.source = reply->sources.data[i],
			.machine = reply->machines[i],
		};
	}
	return true;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct rules_query *q = CONTAINER_OF(query, struct rules_query, query);
	const Symd__UnwindRulesReply *body = reply->unwind_rules;
	struct arena *arena = query_arena(query);
	struct symd_register_rule *items = arena_array(arena, body->n_columns, sizeof(*items));
	struct symd_rule *rules = arena_array(arena, body->sources.len, sizeof(*rules));
	if (!items || !rules)
		return -ENOMEM;
	if (!has_rule_columns(body, piece->count) || !read_rules(body, items, rules))
		return -EPROTO;

	for (size_t i = 0; i < piece->count; i++) {
		const struct symd_address *address = &q->addresses[piece->first + i];
		uint32_t rule = body->rules[i];
		enum symd_status status = body->statuses.data[i];
		if (rule >= body->sources.len)
			return -EPROTO;
		uint64_t elf_addr = body->n_elf_addresses ? body->elf_addresses[i]
							  : address_to_elf_addr(address);
		q->answers[piece->first + i] = (struct symd_rule_answer){
			.rule = rule ? &rules[rule] : NULL,
			.start = body->starts[i],
			.end = body->ends[i],
			.elf_addr = status == SYMD_OK ? elf_addr : 0,
			.reason = rules_reason(address->module, status),
			.status = status,
		};
	}
	return 0;
}

static const struct query_type rules_type = {
	.body = SYMD__REQUEST__BODY_UNWIND_RULES,
	.doing = "decoding unwind rules",
	.answer = answer,
	.encode = encode,
	.decode = decode,
};

int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err)
{
	int r = batch_add_addresses(batch, addresses, count, &(uint32_t){0}, err);
	if (r < 0)
		return r;

	struct rules_query q = {
		.query = {.batch = batch, .parts = PART_BIT(PART_UNWIND), .item_count = count},
		.addresses = addresses,
		.answers = arena_array(&batch->result->arena, count, sizeof(*q.answers)),
	};
	if (!q.answers)
		return fail_memory(err, "looking up unwind rules");
	*ret = q.answers;
	return query_run(&rules_type, &q.query, err);
}

int symd_unwind_rules(struct symd *symd, const struct symd_address *addresses, size_t count,
		      struct symd_result *result, const struct symd_rule_answer **ret,
		      struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_find_rules(&batch, addresses, count, ret, err);
}
