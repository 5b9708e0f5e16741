#include "cli/rule_text.h"

#include <inttypes.h>

#include "unwind/instruction.h"

void print_register(struct buffer *out, uint32_t machine, uint64_t column)
{
	const char *name =
		column <= UINT16_MAX ? symd_register_name(machine, (unsigned)column) : NULL;
	if (name)
		buffer_append_text(out, name);
	else
		buffer_printf(out, "reg%" PRIu64, column);
}

static void print_instruction(struct buffer *out, uint32_t machine, struct instruction instruction)
{
	uint8_t opcode = instruction.opcode;
	if (opcode == OP_BREGX) {
		print_register(out, machine, instruction.column);
		buffer_printf(out, "%+" PRId64, (int64_t)instruction.operand);
	} else if (opcode == OP_CONSTS) {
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

void print_cfa(struct buffer *out, const struct symd_rule *rule)
{
	if (rule->cfa.recovery == SYMD_EXPRESSION) {
		print_expression(out, rule, &rule->cfa);
		return;
	}
	print_register(out, rule->machine, rule->cfa.column);
	buffer_printf(out, "%+" PRId64, rule->cfa.operand);
}

void print_recovery(struct buffer *out, const struct symd_rule *rule,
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
