/* ARM and Thumb instructions, reduced to what they do to the stack and the flow of control. */
#pragma once

#include "base/bytes.h"

enum {
	ARM_R7 = 7,
	ARM_FP = 11,
	ARM_IP = 12,
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
	ARM_REGISTERS = 16
};

#define ARM_BIT(number) (1U << (number))

enum arm_operation {
	ARM_OTHER,
	ARM_ADD,     /* target = base + operand */
	ARM_STORE,   /* `list` goes to base + operand and up; then base += step */
	ARM_LOAD,    /* likewise, but it comes from there */
	ARM_COMPARE, /* a register with `operand`, in Thumb, as before a jump by a table */
	ARM_IF_THEN, /* the next `operand` instructions are conditional */
	ARM_CALL,
	ARM_JUMP,       /* by `operand` bytes from the instruction's start */
	ARM_JUMP_TABLE, /* by one of the entries that follow, of `operand` bytes each */
	ARM_TRAP,
	ARM_INVALID,
};

/* Any other jump is an operation that sets the pc. */
struct arm_instruction {
	enum arm_operation operation;
	uint8_t size;
	bool is_conditional;
	uint8_t target;
	uint8_t base;
	uint16_t list;
	uint16_t writes; /* registers that change in ways that the operation does not describe */
	int32_t operand;
	int32_t step;
	/* A constant that it loads from among the code, from the pc rounded down to a word. */
	uint8_t literal_size;
	int32_t literal_offset;
};

struct arm_instruction arm_decode(uint32_t word);
/* The first halfword is the lower half of `word`. */
struct arm_instruction thumb_decode(uint32_t word);

/* ---- For both decoders ---- */

static inline uint32_t bits_at(uint32_t word, unsigned lowest, unsigned count)
{
	return word >> lowest & ((1U << count) - 1);
}

static inline int32_t signed_bits(uint32_t word, unsigned count)
{
	return (int32_t)(word << (32 - count)) >> (32 - count);
}

static inline uint32_t rotate_right(uint32_t word, unsigned count)
{
	return (uint32_t)(word * UINT64_C(0x100000001) >> count);
}

static inline struct arm_instruction arm_writing(unsigned registers)
{
	return (struct arm_instruction){.writes = (uint16_t)registers};
}

/* Where the pc stands for no register at all. */
static inline struct arm_instruction arm_result_in(unsigned number)
{
	return arm_writing(ARM_BIT(number) & ~ARM_BIT(ARM_PC));
}

static inline struct arm_instruction arm_adding(unsigned target, unsigned base, uint32_t amount,
						bool subtracts)
{
	return (struct arm_instruction){.operation = ARM_ADD,
					.target = (uint8_t)target,
					.base = (uint8_t)base,
					.operand = (int32_t)(subtracts ? -amount : amount)};
}

/* A load or store at a fixed distance from a register. */
struct arm_transfer {
	bool loads;
	unsigned base;
	unsigned list;
	unsigned size; /* in bytes; less than a word saves and restores nothing */
	uint32_t distance;
	bool goes_up;
	bool steps_before;
	bool writes_back;
};

struct arm_instruction arm_transferring(struct arm_transfer transfer);

/* Thumb has these in ARM's encoding, with the first halfword on top. */
struct arm_instruction arm_decode_multiple(uint32_t word);
struct arm_instruction arm_decode_coprocessor(uint32_t word);
struct arm_instruction arm_decode_vector_transfer(uint32_t word);
