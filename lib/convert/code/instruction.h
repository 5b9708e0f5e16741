/* An instruction, reduced to what it does to the stack and the flow of control. Registers go by
 * their DWARF numbers, except that AArch64's d8 to d15 follow its general ones. */
#pragma once

#include "unwind/arch.h"

#define FIRST_VECTOR 32
#define TRACKED_REGISTERS 40
#define NO_REGISTER ARCH_NO_REGISTER
#define NO_INSTRUCTION UINT32_MAX

enum operation {
	OP_OTHER,
	OP_PADDING,      /* does nothing, and may lie between functions */
	OP_LABEL,        /* does nothing, but lets indirect jumps and calls lead here */
	OP_ADD,          /* first = base + operand; without a base, a constant */
	OP_ADD_REGISTER, /* first = base + second * operand */
	OP_SET_HIGH,     /* bits 16 to 31 of first = operand */
	OP_ALIGN,        /* first = base, rounded down */
	OP_ADDRESS,      /* first = the ELF address in operand */
	OP_PAGE,         /* likewise, but an OP_ADD is to complete it */
	OP_STORE,        /* first and second go to base + operand; then stepped = base + step */
	OP_LOAD,         /* likewise, but they come from there */
	OP_COMPARE_SP,   /* with first */
	OP_SIGN,         /* the return address */
	OP_AUTHENTICATE,
	OP_SYSCALL,
	OP_CALL,   /* of the ELF address in operand; 0 if it is indirect */
	OP_BRANCH, /* a conditional jump */
	/* The next instruction never follows these. */
	OP_JUMP,
	OP_JUMP_INDIRECT,
	OP_RETURN,
	OP_TRAP,
	OP_INVALID,
};

struct insn {
	uint64_t elf_addr;
	int64_t operand;
	uint64_t writes; /* registers that change in ways that the operation does not describe */
	uint32_t reads;  /* general registers that it uses, other than by storing them */
	uint32_t target; /* the index in its listing of where a jump or call leads */
	int16_t step;
	uint8_t size;
	uint8_t operation;
	uint8_t first;
	uint8_t second;
	uint8_t base;
	uint8_t stepped;
	uint8_t width; /* how many bytes a load or store moves, a word for each register */
	uint8_t marks; /* enum instruction_mark */
};

struct instruction_set {
	uint16_t machine;
	uint64_t preserved; /* the registers that a callee must leave as it found them */
	uint8_t first_vector_column;
	/* How many bytes at the start of `code` are padding. Far quicker than decoding. */
	size_t (*padding_size)(struct bytes code);
	void *(*open)(void); /* NULL when memory ran out */
	/* Fills in what applies of an instruction that has its address, and no registers yet. */
	void (*decode)(void *decoder, struct bytes code, struct insn *instruction);
	void (*close)(void *decoder);
};

extern const struct instruction_set x86_64_instructions;
extern const struct instruction_set aarch64_instructions;

static inline uint64_t register_mask(unsigned number)
{
	return number == NO_REGISTER ? 0 : REGISTER_BIT(number);
}

static inline bool instruction_ends_flow(const struct insn *instruction)
{
	return instruction->operation >= OP_JUMP;
}
