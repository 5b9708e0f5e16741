#include "daemon/requests/batch.h"
#include "daemon/requests/handlers.h"
#include "unwind/rules.h"

#define SLICE_SIZE 256

struct numbered_rule {
	struct symd_rule rule;
	uint32_t cfa_item;
	uint32_t first_item;
};

/* The distinct rules of a reply, and their items. Rules of one part share lists of registers, and
 * so they do here. */
struct rule_set {
	struct int_map numbers;     /* by where a rule lies in its part */
	struct int_map first_items; /* by where a list lies in its part; never 0 */
	ARRAY(struct numbered_rule) rules;
	ARRAY(struct symd_register_rule) items;
	struct buffer *expressions;
	bool failed;
};

static void rule_set_clear(struct rule_set *set)
{
	int_map_clear(&set->numbers);
	int_map_clear(&set->first_items);
	free(set->rules.items);
	free(set->items.items);
}

static uint32_t add_item(struct rule_set *set, struct symd_register_rule item,
			 const uint8_t *expressions)
{
	if (!register_rule_has_expression(&item)) {
		item.expression_size = 0;
	} else if (item.expression_size && set->expressions->size <= MAX_REPLY_BYTES) {
		size_t offset = set->expressions->size;
		buffer_append(set->expressions, expressions + item.operand, item.expression_size);
		item.operand = (int64_t)offset;
	}
	set->failed |= !array_push(&set->items, item);
	return (uint32_t)set->items.count - 1;
}

static uint32_t add_list(struct rule_set *set, const struct symd_rule *rule)
{
	/* The count is part of the key, since nothing keeps two lists from starting together. */
	uint64_t key = (uint64_t)(uintptr_t)rule->registers << 8 | rule->register_count;
	uint64_t *first = rule->register_count ? int_map_at(&set->first_items, key) : NULL;
	set->failed |= rule->register_count && !first;
	if (first && !*first) {
		*first = set->items.count;
		for (size_t i = 0; i < rule->register_count; i++)
			add_item(set, rule->registers[i], rule->expressions);
	}
	return first ? (uint32_t)*first : 0;
}

static uint32_t add_rule(struct rule_set *set, struct symd_rule rule)
{
	struct numbered_rule numbered = {rule,
					 .cfa_item = add_item(set, rule.cfa, rule.expressions)};
	numbered.first_item = add_list(set, &rule);
	set->failed |= !array_push(&set->rules, numbered);
	return (uint32_t)set->rules.count - 1;
}

static uint32_t number_of(struct rule_set *set, const struct found_rule *found)
{
	if (found->rule == UNWIND_NO_RULE)
		return 0;
	uint64_t *number = int_map_at(&set->numbers, (uintptr_t)&found->part->rules[found->rule]);
	if (UNLIKELY(!number)) {
		set->failed = true;
		return 0;
	}
	if (UNLIKELY(!*number))
		*number = add_rule(set, found_rule_view(found));
	return (uint32_t)*number;
}

static bool fill_addresses(struct call *call, struct rule_set *set,
			   const struct symd_address *queries, size_t count,
			   Symd__UnwindRulesReply *reply)
{
	uint64_t *wide = arena_array(&call->arena, 3 * count, sizeof(*wide));
	reply->rules = arena_array(&call->arena, count, sizeof(*reply->rules));
	reply->statuses = (ProtobufCBinaryData){count, arena_alloc(&call->arena, count)};
	if (!wide || !reply->rules || !reply->statuses.data)
		return false;
	reply->starts = wide;
	reply->ends = wide + count;
	reply->elf_addresses = wide + 2 * count;
	reply->n_rules = reply->n_starts = reply->n_ends = count;

	uint32_t all_flags = 0;
	struct found_rule slice[SLICE_SIZE];
	for (size_t i = 0; i < count; i++) {
		if (i % SLICE_SIZE == 0)
			index_find_rules(queries + i, MIN(count - i, SLICE_SIZE), slice);
		const struct found_rule *found = &slice[i % SLICE_SIZE];
		reply->statuses.data[i] = (uint8_t)found->status;
		reply->rules[i] = number_of(set, found);
		reply->starts[i] = found->start;
		reply->ends[i] = found->end;
		reply->elf_addresses[i] = found->elf_addr;
		all_flags |= queries[i].flags;
	}
	reply->n_elf_addresses = all_flags & SYMD_FILE_OFFSET ? count : 0;
	return !set->failed && !set->expressions->failed;
}

static bool fill_rules(struct arena *arena, const struct rule_set *set,
		       Symd__UnwindRulesReply *reply)
{
	size_t count = set->rules.count;
	uint32_t *narrow = arena_array(arena, 5 * count, sizeof(*narrow));
	uint8_t *bytes = arena_alloc(arena, 2 * count);
	if (!narrow || !bytes)
		return false;
	reply->sources = (ProtobufCBinaryData){count, bytes};
	reply->flags = (ProtobufCBinaryData){count, bytes + count};
	reply->machines = narrow;
	reply->return_columns = narrow + count;
	reply->cfa_items = narrow + 2 * count;
	reply->first_items = narrow + 3 * count;
	reply->item_counts = narrow + 4 * count;
	reply->n_machines = reply->n_return_columns = reply->n_cfa_items = count;
	reply->n_first_items = reply->n_item_counts = count;

	for (size_t i = 0; i < count; i++) {
		const struct numbered_rule *numbered = &set->rules.items[i];
		reply->sources.data[i] = (uint8_t)numbered->rule.source;
		reply->flags.data[i] = (uint8_t)numbered->rule.flags;
		reply->machines[i] = numbered->rule.machine;
		reply->return_columns[i] = numbered->rule.return_column;
		reply->cfa_items[i] = numbered->cfa_item;
		reply->first_items[i] = numbered->first_item;
		reply->item_counts[i] = numbered->rule.register_count;
	}
	return true;
}

static bool fill_items(struct arena *arena, const struct rule_set *set,
		       Symd__UnwindRulesReply *reply)
{
	size_t count = set->items.count;
	reply->columns = arena_array(arena, count, sizeof(*reply->columns));
	reply->recoveries = (ProtobufCBinaryData){count, arena_alloc(arena, count)};
	reply->operands = arena_array(arena, count, sizeof(*reply->operands));
	reply->expression_sizes = arena_array(arena, count, sizeof(*reply->expression_sizes));
	if (!reply->columns || !reply->recoveries.data || !reply->operands ||
	    !reply->expression_sizes)
		return false;
	reply->n_columns = reply->n_operands = reply->n_expression_sizes = count;
	reply->expressions = bytes_to_wire(buffer_bytes(set->expressions));

	for (size_t i = 0; i < count; i++) {
		const struct symd_register_rule *item = &set->items.items[i];
		reply->columns[i] = item->column;
		reply->recoveries.data[i] = (uint8_t)item->recovery;
		reply->operands[i] = item->operand;
		reply->expression_sizes[i] = item->expression_size;
	}
	return true;
}

static int prepare(struct call *call, struct symd_error *err)
{
	return batch_prepare(call, call->request->unwind_rules->batch, PART_BIT(PART_UNWIND), err);
}

static int answer(struct call *call, struct symd_error *err)
{
	const Symd__Addresses *batch = call->request->unwind_rules->batch;
	Symd__UnwindRulesReply *reply = reply_body_new(call, &symd__unwind_rules_reply__descriptor);
	const struct symd_address *queries = batch_queries(call, batch);
	SCOPED(rule_set) set = {.expressions = &call->workspace->columns[0]};
	add_rule(&set, (struct symd_rule){.source = RULE_SOURCE_NONE});

	if (!reply || !queries || !fill_addresses(call, &set, queries, batch_size(batch), reply) ||
	    !fill_rules(&call->arena, &set, reply) || !fill_items(&call->arena, &set, reply))
		return fail_reply_memory(err);
	return set.expressions->size > MAX_REPLY_BYTES ? fail_reply_size(err) : 0;
}

const struct handler unwind_rules_handler = {
	.body = SYMD__REQUEST__BODY_UNWIND_RULES,
	.prepare = prepare,
	.answer = answer,
};
