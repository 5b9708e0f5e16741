#include "unwind/instruction.h"

struct instruction instruction_decode(struct cursor *c)
{
	uint8_t opcode = cursor_u8(c);
	if (opcode >= OP_LIT0 && opcode <= OP_LIT31)
		return (struct instruction){OP_CONSTS, .operand = opcode - OP_LIT0};
	if (opcode >= OP_BREG0 && opcode <= OP_BREG31)
		return (struct instruction){OP_BREGX, opcode - OP_BREG0, (uint64_t)cursor_sleb(c)};
	if (opcode >= OP_CONST1U && opcode <= OP_CONST8S) {
		size_t size = (size_t)1 << (opcode - OP_CONST1U) / 2;
		uint64_t value = cursor_uint(c, size);
		return (struct instruction){
			OP_CONSTS,
			.operand = opcode % 2 ? (uint64_t)sign_extend(value, size) : value};
	}

	struct instruction instruction = {.opcode = opcode == OP_CONSTU ? OP_CONSTS : opcode};
	if (opcode == OP_BREGX)
		instruction.column = cursor_uleb(c);
	if (opcode == OP_BREGX || opcode == OP_CONSTS)
		instruction.operand = (uint64_t)cursor_sleb(c);
	else if (opcode == OP_CONSTU || opcode == OP_PLUS_UCONST)
		instruction.operand = cursor_uleb(c);
	else if (opcode == OP_PICK || opcode == OP_DEREF_SIZE)
		instruction.operand = cursor_u8(c);
	else if (opcode == OP_BRA || opcode == OP_SKIP)
		instruction.operand = (uint64_t)sign_extend(cursor_u16(c), 2);
	return instruction;
}

const char *instruction_name(uint8_t opcode)
{
	static const char *const names[UINT8_MAX + 1] = {
		[OP_DEREF] = "deref",
		[OP_CONSTS] = "const",
		[OP_DUP] = "dup",
		[OP_DROP] = "drop",
		[OP_OVER] = "over",
		[OP_PICK] = "pick",
		[OP_SWAP] = "swap",
		[OP_ROT] = "rot",
		[OP_ABS] = "abs",
		[OP_AND] = "and",
		[OP_DIV] = "div",
		[OP_MINUS] = "minus",
		[OP_MOD] = "mod",
		[OP_MUL] = "mul",
		[OP_NEG] = "neg",
		[OP_NOT] = "not",
		[OP_OR] = "or",
		[OP_PLUS] = "plus",
		[OP_PLUS_UCONST] = "plus_uconst",
		[OP_SHL] = "shl",
		[OP_SHR] = "shr",
		[OP_SHRA] = "shra",
		[OP_XOR] = "xor",
		[OP_BRA] = "bra",
		[OP_EQ] = "eq",
		[OP_GE] = "ge",
		[OP_GT] = "gt",
		[OP_LE] = "le",
		[OP_LT] = "lt",
		[OP_NE] = "ne",
		[OP_SKIP] = "skip",
		[OP_BREGX] = "breg",
		[OP_DEREF_SIZE] = "deref_size",
		[OP_NOP] = "nop",
	};
	return names[opcode];
}
