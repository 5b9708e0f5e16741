#include "unwind/rules.h"
#include "libsymd/queries/fallback.h"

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
		for (size_t i = 0; i < count; i++)
			q->answers[first + i] = indexed_rule_answer(&found[i], &rules[first + i]);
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

/* Gives the rules that the reply's `count` answers refer to. Returns 0, -ENOMEM or -EPROTO. */
static int decode_rules(const Symd__UnwindRulesReply *reply, size_t count, struct arena *arena,
			const struct symd_rule **ret)
{
	struct symd_register_rule *items = arena_array(arena, reply->n_columns, sizeof(*items));
	struct symd_rule *rules = arena_array(arena, reply->sources.len, sizeof(*rules));
	if (!items || !rules)
		return -ENOMEM;
	*ret = rules;
	return has_rule_columns(reply, count) && read_rules(reply, items, rules) ? 0 : -EPROTO;
}

static int decode(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	const struct rules_query *q = CONTAINER_OF(query, struct rules_query, query);
	const Symd__UnwindRulesReply *body = reply->unwind_rules;
	const struct symd_rule *rules;
	int r = decode_rules(body, piece->count, query_arena(query), &rules);
	if (r < 0)
		return r;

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

static int ask(struct batch *batch, const struct symd_address *addresses, size_t count,
	       struct symd_rule_answer **ret, struct symd_error *err)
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

static int fall_back(struct batch *batch, const struct symd_address *addresses, size_t count,
		     struct symd_rule_answer *answers, struct symd_error *err)
{
	struct fallback fallback;
	int r = fallback_begin(&fallback, batch, count, err);
	for (size_t i = 0; r == 0 && i < count; i++) {
		if (server_has_other_code(&addresses[i]))
			answers[i] = (struct symd_rule_answer){.status = SYMD_UNKNOWN_MODULE,
							       .reason = SERVER_HAS_OTHER_CODE};
		if (status_is_lack(answers[i].status) && !answers[i].rule)
			r = fallback_add(&fallback, addresses, i, &answers[i].reason, err);
	}
	if (r < 0 || !fallback.count)
		return r;

	struct symd_rule_answer *local;
	r = ask(fallback_batch(&fallback), fallback.addresses, fallback.count, &local, err);
	for (size_t i = 0; r == 0 && i < fallback.count; i++)
		answers[fallback.positions[i]] = local[i];
	return r;
}

int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err)
{
	struct symd_rule_answer *answers = NULL;
	int r = ask(batch, addresses, count, &answers, err);
	*ret = answers;
	if (r < 0 || !batch->symd->connection.server)
		return r;
	return fall_back(batch, addresses, count, answers, err);
}

int symd_unwind_rules(struct symd *symd, const struct symd_address *addresses, size_t count,
		      struct symd_result *result, const struct symd_rule_answer **ret,
		      struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_find_rules(&batch, addresses, count, ret, err);
}

/* ---- All of a module's rules ---- */

#define LISTING "listing unwind rules"

/* Its one item is the module. The result's `listed_rules` get the answers. */
struct list_query {
	struct query query;
	uint64_t next_addr;
};

static int answer_list(struct query *query, struct symd_error *err)
{
	int r = index_check_all_rules(query_module(query), err);
	if (r < 0)
		return r;

	struct symd_result *result = query->batch->result;
	const struct unwind_part *part = &query_module(query)->parts[PART_UNWIND]->unwind;
	struct symd_rule *rules = arena_array(&result->arena, part->rule_count, sizeof(*rules));
	if (!rules)
		return fail_memory(err, LISTING);
	for (struct indexed_rule found = {0}; index_next_rule(part, found.end, &found);)
		if (!array_push(&result->listed_rules,
				indexed_rule_answer(&found, &rules[found.rule])))
			return fail_memory(err, LISTING);
	return 0;
}

static bool encode_list(struct query *query, struct piece *piece, Symd__Request *request)
{
	request->list_rules->build_id = piece->build_ids[0];
	request->list_rules->start = CONTAINER_OF(query, struct list_query, query)->next_addr;
	return true;
}

static int decode_list(struct query *query, struct piece *piece, const Symd__Reply *reply)
{
	struct list_query *q = CONTAINER_OF(query, struct list_query, query);
	struct symd_result *result = query->batch->result;
	const Symd__UnwindRulesReply *page = reply->list_rules->rules;
	const struct symd_rule *rules;
	int r = page ? decode_rules(page, page->n_rules, &result->arena, &rules) : -EPROTO;
	if (r < 0)
		return r;

	for (size_t i = 0; i < page->n_rules; i++) {
		uint64_t start = page->starts[i], end = page->ends[i];
		uint32_t rule = page->rules[i];
		if (!rule || rule >= page->sources.len || start < q->next_addr || end <= start)
			return -EPROTO;
		struct symd_rule_answer listed = {
			.rule = &rules[rule], .start = start, .end = end, .elf_addr = start};
		if (!array_push(&result->listed_rules, listed))
			return -ENOMEM;
		q->next_addr = end;
	}
	bool goes_on = reply->list_rules->resume_address;
	piece->count = goes_on ? 0 : 1;
	return goes_on && !page->n_rules ? -EPROTO : 0;
}

static const struct query_type list_type = {
	.body = SYMD__REQUEST__BODY_LIST_RULES,
	.doing = LISTING,
	.answer = answer_list,
	.encode = encode_list,
	.decode = decode_list,
};

static int list(struct symd_module *module, struct symd_result *result, struct symd_error *err)
{
	struct batch batch = batch_begin_one(module, result);
	struct list_query q = {
		.query = {.batch = &batch, .parts = PART_BIT(PART_UNWIND), .item_count = 1},
	};
	result->listed_rules.count = 0;
	return query_run(&list_type, &q.query, err);
}

/* A server may have the module, and yet lack the binary that holds its rules. */
static int list_locally(struct symd_module *module, struct symd_result *result,
			struct symd_error *err)
{
	struct symd_module *local;
	int r = module_open_local(client_module_of(module), &local, err);
	return r < 0 ? r : local ? list(local, result, err) : -ENODATA;
}

int symd_list_rules(struct symd_module *module, struct symd_result *result,
		    const struct symd_rule_answer **ret, size_t *ret_count, struct symd_error *err)
{
	int r = list(module, result, err);
	if (r == -ENODATA)
		r = list_locally(module, result, err);
	*ret = result->listed_rules.items;
	*ret_count = result->listed_rules.count;
	return r;
}
