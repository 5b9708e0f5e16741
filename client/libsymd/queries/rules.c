#include "libsymd/queries/rules.h"

#define PIECE_SIZE 2048
#define BLOCK_SIZE 256

static void export_found(const struct found_rule *found, struct symd_rule *storage,
			 struct symd_rule_answer *answer)
{
	bool has_rule = found->rule != UNWIND_NO_RULE;
	if (has_rule)
		*storage = found_rule_view(found);
	*answer = (struct symd_rule_answer){
		.rule = has_rule ? storage : NULL,
		.start = found->start,
		.end = found->end,
		.elf_addr = found->elf_addr,
		.reason = found->reason,
		.status = found->status,
	};
}

static int find_here(struct batch *batch, const struct symd_address *addresses, size_t count,
		     struct symd_rule_answer *answers, struct symd_error *err)
{
	struct symd_rule *rules = arena_array(&batch->result->arena, count, sizeof(*rules));
	if (!rules)
		return fail_memory(err, "looking up unwind rules");

	for (size_t first = 0; first < count; first += BLOCK_SIZE) {
		struct found_rule found[BLOCK_SIZE];
		size_t length = MIN(count - first, BLOCK_SIZE);
		index_find_rules(addresses + first, length, found);
		for (size_t i = 0; i < length; i++)
			export_found(&found[i], &rules[first + i], &answers[first + i]);
	}
	return 0;
}

/* ---- Over the socket ---- */

static int decode_reply(const Symd__UnwindRulesReply *reply, const struct symd_address *addresses,
			size_t count, struct symd_rule_answer *answers, struct arena *arena,
			struct symd_error *err)
{
	struct symd_register_rule *items = arena_array(arena, reply->n_columns, sizeof(*items));
	struct symd_rule *rules = arena_array(arena, reply->sources.len, sizeof(*rules));
	if (!items || !rules)
		return fail_memory(err, "decoding unwind rules");
	if (!columns_read_rules(reply, count, items, rules))
		return fail_reply(err, "unwind_rules");

	for (size_t i = 0; i < count; i++) {
		uint32_t rule = reply->rules[i];
		enum symd_status status = reply->statuses.data[i];
		if (rule >= reply->sources.len)
			return fail_reply(err, "unwind_rules");
		uint64_t elf_addr =
			reply->n_elf_addresses ? reply->elf_addresses[i] : addresses[i].address;
		answers[i] = (struct symd_rule_answer){
			.rule = rule ? &rules[rule] : NULL,
			.start = reply->starts[i],
			.end = reply->ends[i],
			.elf_addr = status == SYMD_OK ? elf_addr : 0,
			.reason = rules_reason(addresses[i].module, status),
			.status = status,
		};
	}
	return 0;
}

static int ask_daemon(struct batch *batch, const struct symd_address *addresses, size_t count,
		      struct symd_rule_answer *answers, struct symd_error *err)
{
	struct arena *arena = &batch->result->arena;
	struct pieces pieces;
	int r = batch_cut(batch, addresses, count, PIECE_SIZE, &pieces, err);
	if (r < 0)
		return r;
	Symd__UnwindRulesRequest *requests = arena_array(arena, pieces.count, sizeof(*requests));
	if (!requests)
		return fail_memory(err, "making requests");

	for (size_t i = 0; i < pieces.count; i++) {
		requests[i] = (Symd__UnwindRulesRequest)SYMD__UNWIND_RULES_REQUEST__INIT;
		requests[i].batch = &pieces.items[i].addresses;
		pieces.calls[i] = CALL(UNWIND_RULES, .unwind_rules = &requests[i]);
	}
	r = batch_call(batch, &pieces, PART_BIT(PART_UNWIND), err);
	for (size_t i = 0; r == 0 && i < pieces.count; i++) {
		const struct piece *piece = &pieces.items[i];
		r = decode_reply(pieces.calls[i].reply->unwind_rules, addresses + piece->first,
				 piece->addresses.n_addresses, answers + piece->first, arena, err);
	}
	return r;
}

int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err)
{
	int r = batch_add_addresses(batch, addresses, count, &(uint32_t){0}, err);
	if (r < 0 || (r = batch_prepare(batch, PART_BIT(PART_UNWIND), err)) < 0)
		return r;

	struct symd_rule_answer *answers =
		arena_array(&batch->result->arena, count, sizeof(*answers));
	if (!answers)
		return fail_memory(err, "looking up unwind rules");
	*ret = answers;
	return client_maps(batch->symd) || count == 0
		       ? find_here(batch, addresses, count, answers, err)
		       : ask_daemon(batch, addresses, count, answers, err);
}

int symd_unwind_rules(struct symd *symd, const struct symd_address *addresses, size_t count,
		      struct symd_result *result, const struct symd_rule_answer **ret,
		      struct symd_error *err)
{
	struct batch batch = batch_begin(symd, result);
	return batch_find_rules(&batch, addresses, count, ret, err);
}
