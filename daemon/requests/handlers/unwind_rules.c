#include "daemon/requests/handlers/batch.h"
#include "render/rule.h"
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
	struct numbered_rule numbered = {.rule = rule,
					 .cfa_item = add_item(set, rule.cfa, rule.expressions)};
	numbered.first_item = add_list(set, &rule);
	set->failed |= !array_push(&set->rules, numbered);
	return (uint32_t)set->rules.count - 1;
}

static uint32_t number_of(struct rule_set *set, const struct indexed_rule *found)
{
	if (found->rule == UNWIND_NO_RULE)
		return 0;
	uint64_t *number = int_map_at(&set->numbers, (uintptr_t)&found->part->rules[found->rule]);
	if (UNLIKELY(!number)) {
		set->failed = true;
		return 0;
	}
	if (UNLIKELY(!*number))
		*number = add_rule(set, indexed_rule_view(found));
	return (uint32_t)*number;
}

/* Starts the set, and gives the reply its columns for `count` answers. */
static bool begin_reply(struct request *request, struct rule_set *set, size_t count,
			Symd__UnwindRulesReply *reply)
{
	struct arena *arena = &request->arena;
	set->expressions = &request->workspace->columns[0];
	add_rule(set, (struct symd_rule){.source = RULE_SOURCE_NONE});
	return ADD_BYTE_COLUMN(arena, reply, statuses, count) &&
	       ADD_COLUMN(arena, reply, rules, count) && ADD_COLUMN(arena, reply, starts, count) &&
	       ADD_COLUMN(arena, reply, ends, count);
}

static inline void fill_answer(struct rule_set *set, const struct indexed_rule *found, size_t i,
			       Symd__UnwindRulesReply *reply)
{
	reply->statuses.data[i] = (uint8_t)found->status;
	reply->rules[i] = number_of(set, found);
	reply->starts[i] = found->start;
	reply->ends[i] = found->end;
}

static bool fill_rules(struct arena *arena, const struct rule_set *set,
		       Symd__UnwindRulesReply *reply)
{
	size_t count = set->rules.count;
	if (!ADD_BYTE_COLUMN(arena, reply, sources, count) ||
	    !ADD_BYTE_COLUMN(arena, reply, flags, count) ||
	    !ADD_COLUMN(arena, reply, machines, count) ||
	    !ADD_COLUMN(arena, reply, return_columns, count) ||
	    !ADD_COLUMN(arena, reply, cfa_items, count) ||
	    !ADD_COLUMN(arena, reply, first_items, count) ||
	    !ADD_COLUMN(arena, reply, item_counts, count))
		return false;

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
	if (!ADD_COLUMN(arena, reply, columns, count) ||
	    !ADD_BYTE_COLUMN(arena, reply, recoveries, count) ||
	    !ADD_COLUMN(arena, reply, operands, count) ||
	    !ADD_COLUMN(arena, reply, expression_sizes, count))
		return false;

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

static int finish_reply(struct request *request, const struct rule_set *set,
			Symd__UnwindRulesReply *reply, struct symd_error *err)
{
	if (set->failed || set->expressions->failed || !fill_rules(&request->arena, set, reply) ||
	    !fill_items(&request->arena, set, reply))
		return fail_reply_memory(err);
	return set->expressions->size > MAX_REPLY_BYTES ? fail_reply_size(err) : 0;
}

static void json_found(struct buffer *out, uint64_t address, const struct indexed_rule *found)
{
	struct symd_rule rule;
	struct symd_rule_answer answer = indexed_rule_answer(found, &rule);
	json_rule_answer(out, address, &answer);
}

/* ---- The rules at addresses ---- */

static bool fill_function_starts(struct arena *arena, const struct symd_address *addresses,
				 size_t count, Symd__UnwindRulesReply *reply)
{
	if (!ADD_COLUMN(arena, reply, function_starts, count))
		return false;
	for (size_t i = 0; i < count; i++)
		reply->function_starts[i] = index_find_function_start(&addresses[i]);
	return true;
}

static int prepare(struct request *request, struct symd_error *err)
{
	return batch_prepare(request, request->message->unwind_rules->batch, PART_BIT(PART_UNWIND),
			     err);
}

static int answer(struct request *request, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->unwind_rules->batch;
	Symd__UnwindRulesReply *reply = request->reply.unwind_rules;
	const struct symd_address *addresses = batch_addresses(request, batch);
	size_t count = batch_size(batch);
	SCOPED(rule_set) set = {0};
	if (!addresses || !begin_reply(request, &set, count, reply) ||
	    !ADD_COLUMN(&request->arena, reply, elf_addresses, count))
		return fail_reply_memory(err);

	uint32_t all_flags = 0;
	struct indexed_rule slice[SLICE_SIZE];
	for (size_t i = 0; i < count; i++) {
		if (i % SLICE_SIZE == 0)
			index_find_rules(addresses + i, MIN(count - i, SLICE_SIZE), slice);
		fill_answer(&set, &slice[i % SLICE_SIZE], i, reply);
		reply->elf_addresses[i] = slice[i % SLICE_SIZE].elf_addr;
		all_flags |= addresses[i].flags;
	}
	reply->n_elf_addresses = all_flags & SYMD_FILE_OFFSET ? count : 0;
	if (request->message->unwind_rules->function_starts &&
	    !fill_function_starts(&request->arena, addresses, count, reply))
		return fail_reply_memory(err);
	return finish_reply(request, &set, reply, err);
}

static void read_json(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	message->unwind_rules->batch = batch_read_json(reader, object);
}

static int write_json(struct request *request, struct buffer *out, struct symd_error *err)
{
	const Symd__Addresses *batch = request->message->unwind_rules->batch;
	const struct symd_address *addresses = batch_addresses(request, batch);
	if (!addresses)
		return fail_reply_memory(err);

	struct indexed_rule slice[SLICE_SIZE];
	json_open(out, "results", '[');
	for (size_t i = 0, count = batch_size(batch); i < count && json_has_room(out); i++) {
		if (i % SLICE_SIZE == 0)
			index_find_rules(addresses + i, MIN(count - i, SLICE_SIZE), slice);
		json_found(out, addresses[i].address, &slice[i % SLICE_SIZE]);
	}
	json_close(out, "]");
	return 0;
}

const struct handler unwind_rules_handler = {
	.prepare = prepare,
	.answer = answer,
	.json_members = BATCH_MEMBERS,
	.read_json = read_json,
	.write_json = write_json,
};

/* ---- All of a module's rules, a page at a time ---- */

struct rule_page {
	struct indexed_rule *rules; /* in the request's arena */
	size_t count;
	uint64_t next_addr; /* 0 if it is the last */
};

/* It is empty unless the module's status is OK. */
static int find_page(struct request *request, struct rule_page *page, struct symd_error *err)
{
	const struct symd_module *module = &request->views[0].ready;
	if (module->status != SYMD_OK || !module->parts[PART_UNWIND])
		return 0;
	int r = index_check_all_rules(module, err);
	if (r < 0)
		return r;

	const struct unwind_part *part = &module->parts[PART_UNWIND]->unwind;
	size_t most = MIN(part->map.row_count, MAX_BATCH);
	page->rules = arena_array(&request->arena, most, sizeof(*page->rules));
	if (!page->rules)
		return fail_reply_memory(err);

	struct indexed_rule found = {.end = request->message->list_rules->start};
	while (!page->next_addr && index_next_rule(part, found.end, &found)) {
		if (page->count < most)
			page->rules[page->count++] = found;
		else
			page->next_addr = found.start;
	}
	return 0;
}

static int prepare_list(struct request *request, struct symd_error *err)
{
	return request_scan_module(request, request->message->list_rules->build_id,
				   PART_BIT(PART_UNWIND), err);
}

static int answer_list(struct request *request, struct symd_error *err)
{
	struct rule_page page = {0};
	int r = find_page(request, &page, err);
	if (r < 0)
		return r;

	Symd__ListRulesReply *reply = request->reply.list_rules;
	reply->resume_address = page.next_addr;
	reply->rules = message_new(&request->arena, &symd__unwind_rules_reply__descriptor);
	SCOPED(rule_set) set = {0};
	if (!reply->rules || !begin_reply(request, &set, page.count, reply->rules))
		return fail_reply_memory(err);
	for (size_t i = 0; i < page.count; i++)
		fill_answer(&set, &page.rules[i], i, reply->rules);
	return finish_reply(request, &set, reply->rules, err);
}

static void read_list(struct json_reader *reader, json_t *object, Symd__Request *message)
{
	json_t *start = json_object_get(object, "start");
	message->list_rules->build_id = read_own_module(reader);
	message->list_rules->start = start ? read_address(reader, start, "\"start\"") : 0;
}

static int write_list(struct request *request, struct buffer *out, struct symd_error *err)
{
	struct rule_page page = {0};
	int r = find_page(request, &page, err);
	if (r < 0)
		return r;

	json_module_state(out, &request->views[0]);
	if (page.next_addr)
		json_address(out, "next_start", page.next_addr);
	json_open(out, "results", '[');
	for (size_t i = 0; i < page.count && json_has_room(out); i++)
		json_found(out, page.rules[i].start, &page.rules[i]);
	json_close(out, "]");
	return 0;
}

const struct handler list_rules_handler = {
	.prepare = prepare_list,
	.answer = answer_list,
	.json_members = "start",
	.read_json = read_list,
	.write_json = write_list,
};
