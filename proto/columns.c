#include "proto/columns.h"

static bool has_answer_columns(const Symd__SymbolizeReply *reply, size_t count)
{
	size_t frames = reply->n_functions;
	return reply->statuses.len == count && (!reply->n_reasons || reply->n_reasons == count) &&
	       reply->n_symbol_names == count && reply->n_symbol_starts == count &&
	       reply->n_symbol_sizes == count && reply->n_frame_counts == count &&
	       reply->n_files == frames && reply->n_lines == frames && reply->n_columns == frames &&
	       reply->n_discriminators == frames && reply->n_start_lines == frames;
}

bool columns_read_answers(const Symd__SymbolizeReply *reply, size_t count,
			  struct symd_answer *answers, struct symd_frame *frames)
{
	if (!has_answer_columns(reply, count))
		return false;

	struct reply_strings strings = reply_strings_of(reply->strings);
	for (size_t i = 0; i < reply->n_functions; i++)
		frames[i] = (struct symd_frame){
			.function = reply_string(&strings, reply->functions[i]),
			.file = reply_string(&strings, reply->files[i]),
			.line = reply->lines[i],
			.column = reply->columns[i],
			.discriminator = reply->discriminators[i],
			.start_line = reply->start_lines[i],
		};

	uint64_t frame_count = 0;
	for (size_t i = 0; i < reply->statuses.len && frame_count <= reply->n_functions; i++) {
		answers[i] = (struct symd_answer){
			.frames = frames + frame_count,
			.frame_count = reply->frame_counts[i],
			.status = reply->statuses.data[i],
			.symbol_name = reply_string(&strings, reply->symbol_names[i]),
			.symbol_start = reply->symbol_starts[i],
			.symbol_size = reply->symbol_sizes[i],
			.reason =
				reply->n_reasons ? reply_string(&strings, reply->reasons[i]) : NULL,
		};
		frame_count += reply->frame_counts[i];
	}
	return frame_count == reply->n_functions && !strings.damaged;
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

bool columns_read_rules(const Symd__UnwindRulesReply *reply, size_t count,
			struct symd_register_rule *items, struct symd_rule *rules)
{
	if (!has_rule_columns(reply, count))
		return false;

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
