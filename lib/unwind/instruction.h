/* Decodes one operation of a DWARF expression, for the evaluator and for printing. */
#pragma once

#include "base/cursor.h"

/* The DW_OP_ values that call frame information may use; dwarf.h belongs to libdw. */
enum opcode {
	OP_DEREF = 0x06,
	OP_CONST1U = 0x08, /* then 1s, 2u, 2s, 4u, 4s, 8u */
	OP_CONST8S = 0x0f,
	OP_CONSTU,
	OP_CONSTS,
	OP_DUP,
	OP_DROP,
	OP_OVER,
	OP_PICK,
	OP_SWAP,
	OP_ROT,
	OP_ABS = 0x19,
	OP_AND,
	OP_DIV,
	OP_MINUS,
	OP_MOD,
	OP_MUL,
	OP_NEG,
	OP_NOT,
	OP_OR,
	OP_PLUS,
	OP_PLUS_UCONST,
	OP_SHL,
	OP_SHR,
	OP_SHRA,
	OP_XOR,
	OP_BRA,
	OP_EQ,
	OP_GE,
	OP_GT,
	OP_LE,
	OP_LT,
	OP_NE,
	OP_SKIP,
	OP_LIT0,
	OP_LIT31 = 0x4f,
	OP_BREG0 = 0x70,
	OP_BREG31 = 0x8f,
	OP_BREGX = 0x92,
	OP_DEREF_SIZE = 0x94,
	OP_NOP = 0x96,
};

/* Every form of constant comes as OP_CONSTS, and every register plus offset as OP_BREGX. */
struct instruction {
	uint8_t opcode;
	uint64_t column;
	uint64_t operand;
};

struct instruction instruction_decode(struct cursor *c);
/* Such as "plus"; NULL for an operation that call frame information cannot hold. */
const char *instruction_name(uint8_t opcode);

static inline int64_t sign_extend(uint64_t value, size_t size)
{
	uint64_t sign = (uint64_t)1 << (8 * size - 1) % 64;
	return (int64_t)((value ^ sign) - sign);
}
