#include "render/rule.h"

#include <dwarf.h>
#include <inttypes.h>

#include "unwind/expression.h"

/* Such as "rbp"; "reg17" for one that has no name. */
static void print_register(struct buffer *out, uint32_t machine, uint64_t column)
{
	const struct arch *arch = column <= UINT16_MAX ? arch_find(machine) : NULL;
	const char *name = arch ? arch_register_name(arch, (unsigned)column) : NULL;
	if (name)
		buffer_append_text(out, name);
	else
		buffer_printf(out, "reg%" PRIu64, column);
}

static void print_instruction(struct buffer *out, uint32_t machine, struct instruction instruction)
{
	uint8_t opcode = instruction.opcode;
	if (opcode == DW_OP_bregx) {
		print_register(out, machine, instruction.column);
		buffer_printf(out, "%+" PRId64, (int64_t)instruction.operand);
	} else if (opcode == DW_OP_consts) {
		buffer_printf(out, "%" PRId64, (int64_t)instruction.operand);
	} else if (!instruction_name(opcode)) {
		buffer_printf(out, "op%#x", opcode);
	} else {
		buffer_append_text(out, instruction_name(opcode));
		if (instruction.operand)
			buffer_printf(out, ":%" PRId64, (int64_t)instruction.operand);
	}
}

static void print_expression(struct buffer *out, const struct symd_rule *rule,
			     const struct symd_register_rule *entry)
{
	const uint8_t *code = entry->expression_size ? rule->expressions + entry->operand : NULL;
	buffer_append_text(out, "expr(");
	for (struct cursor c = cursor_over(bytes_of(code, entry->expression_size), false);
	     cursor_left(&c);) {
		print_instruction(out, rule->machine, instruction_decode(&c));
		if (cursor_left(&c))
			buffer_append_char(out, ' ');
	}
	buffer_append_char(out, ')');
}

static void print_cfa(struct buffer *out, const struct symd_rule *rule)
{
	if (rule->cfa.recovery == SYMD_EXPRESSION) {
		print_expression(out, rule, &rule->cfa);
		return;
	}
	print_register(out, rule->machine, rule->cfa.column);
	buffer_printf(out, "%+" PRId64, rule->cfa.operand);
}

static void print_recovery(struct buffer *out, const struct symd_rule *rule,
			   const struct symd_register_rule *entry)
{
	bool is_saved = entry->recovery == SYMD_AT_OFFSET || entry->recovery == SYMD_AT_EXPRESSION;
	buffer_append_text(out, is_saved ? "[" : "");
	switch (entry->recovery) {
	case SYMD_AT_OFFSET:
	case SYMD_OFFSET:
		buffer_printf(out, "cfa%+" PRId64, entry->operand);
		break;
	case SYMD_AT_EXPRESSION:
	case SYMD_EXPRESSION:
		print_expression(out, rule, entry);
		break;
	case SYMD_REGISTER:
		print_register(out, rule->machine, (uint64_t)entry->operand);
		break;
	default:
		buffer_append_text(out, entry->recovery == SYMD_SAME_VALUE ? "same" : "undefined");
	}
	buffer_append_text(out, is_saved ? "]" : "");
}

static const char *source_name(const struct symd_rule *rule)
{
	if (rule->source == SYMD_FROM_CODE)
		return "code";
	if (rule->source == SYMD_FROM_BREAKPAD)
		return "breakpad";
	return rule->source == SYMD_FROM_EH_FRAME ? "eh_frame" : "debug_frame";
}

void print_rule(struct buffer *out, const struct symd_rule *rule)
{
	buffer_append_text(out, "cfa=");
	print_cfa(out, rule);
	for (size_t i = 0; i < rule->register_count; i++) {
		buffer_append_char(out, ' ');
		print_register(out, rule->machine, rule->registers[i].column);
		buffer_append_char(out, '=');
		print_recovery(out, rule, &rule->registers[i]);
	}
	buffer_append_text(out, "  (returns to ");
	print_register(out, rule->machine, rule->return_column);
	buffer_printf(out, "%s%s%s%s; from %s)", rule->flags & SYMD_SIGNED_RETURN ? ", signed" : "",
		      rule->flags & SYMD_SIGNAL_FRAME ? "; signal frame" : "",
		      rule->flags & SYMD_INJECTED_CALL ? "; injected call" : "",
		      rule->flags & SYMD_STACK_SWITCH ? "; stack switch" : "", source_name(rule));
}

/* The words of a rule need no escaping. */
static void json_rule(struct buffer *out, const struct symd_rule *rule)
{
	json_open(out, "rule", '{');
	json_open(out, "cfa", '"');
	print_cfa(out, rule);
	json_close(out, "\"");
	json_open(out, "registers", '{');
	for (size_t i = 0; i < rule->register_count; i++) {
		json_open(out, NULL, '"');
		print_register(out, rule->machine, rule->registers[i].column);
		buffer_append_text(out, "\":\"");
		print_recovery(out, rule, &rule->registers[i]);
		json_close(out, "\"");
	}
	json_close(out, "}");
	json_open(out, "return_register", '"');
	print_register(out, rule->machine, rule->return_column);
	json_close(out, "\"");
	if (rule->flags & SYMD_SIGNED_RETURN)
		json_bool(out, "signed_return", true);
	if (rule->flags & SYMD_SIGNAL_FRAME)
		json_bool(out, "signal_frame", true);
	if (rule->flags & SYMD_INJECTED_CALL)
		json_bool(out, "injected_call", true);
	if (rule->flags & SYMD_STACK_SWITCH)
		json_bool(out, "stack_switch", true);
	json_string(out, "source", source_name(rule));
	json_close(out, "}");
}

void json_rule_answer(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer)
{
	json_open(out, NULL, '{');
	json_address(out, "address", address);
	json_string(out, "status", status_name(answer->status));
	json_string(out, "reason", answer->reason);
	if (answer->status == SYMD_OK) {
		json_address(out, "start", answer->start);
		json_address(out, "end", answer->end);
	}
	if (answer->rule)
		json_rule(out, answer->rule);
	json_close(out, "}");
}

/* ---- Rows of the compact table ---- */

static const char *const compact_kinds[] = {
	[SYMD_COMPACT_NO_RULE] = "no-rule",     [SYMD_COMPACT_UNFIT] = "unfit",
	[SYMD_COMPACT_OUTERMOST] = "outermost", [SYMD_COMPACT_FROM_SP] = "from-sp",
	[SYMD_COMPACT_FROM_FP] = "from-fp",     [SYMD_COMPACT_PLT] = "plt",
	[SYMD_COMPACT_SIGNAL] = "signal",
};
/* By their bits. */
static const char *const compact_flags[] = {"interrupted", "signed_return", "fp_lost"};

static void json_signed(struct buffer *out, const char *key, int32_t value)
{
	json_key(out, key);
	buffer_printf(out, "%" PRId32, value);
}

void print_compact_row(struct buffer *out, uint64_t base, const struct symd_compact_row *row)
{
	buffer_printf(out, "0x%" PRIx64 "  %s", base + row->start, compact_kinds[row->kind]);
	if (row->kind >= SYMD_COMPACT_FROM_SP)
		buffer_printf(out, "  cfa%+d return%+d fp%+d", row->cfa_offset, row->return_offset,
			      row->fp_offset);
	if (row->operand)
		buffer_printf(out, " operand%+d", row->operand);
	for (size_t i = 0; i < COUNT_OF(compact_flags); i++)
		if (row->flags >> i & 1)
			buffer_printf(out, " %s", compact_flags[i]);
}

void json_compact_row(struct buffer *out, uint64_t base, const struct symd_compact_row *row)
{
	json_open(out, NULL, '{');
	json_address(out, "start", base + row->start);
	json_string(out, "kind", compact_kinds[row->kind]);
	json_signed(out, "cfa_offset", row->cfa_offset);
	json_signed(out, "return_offset", row->return_offset);
	json_signed(out, "fp_offset", row->fp_offset);
	json_signed(out, "operand", row->operand);
	for (size_t i = 0; i < COUNT_OF(compact_flags); i++)
		if (row->flags >> i & 1)
			json_bool(out, compact_flags[i], true);
	json_close(out, "}");
}
