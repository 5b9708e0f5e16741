/* The instructions of some ranges of a binary, in order, marked with what refers to them. */
#pragma once

#include "convert/code/instruction.h"
#include "convert/elf/image.h"

/* Code past so many instructions is left out. */
#define CODE_LISTING_MAX_INSTRUCTIONS (8 * MIB)

enum instruction_mark {
	MARK_FUNCTION = 1 << 0,   /* a function's symbol or a call leads here */
	MARK_POINTED = 1 << 1,    /* its address is taken: a function, or a label in one */
	MARK_JUMPED = 1 << 2,     /* a direct jump leads here */
	MARK_BOUNDARY = 1 << 3,   /* it is the first of a range or a symbol, or follows a symbol */
	MARK_LAST = 1 << 4,       /* of its range */
	MARK_PROBE_LOOP = 1 << 5, /* the head of a loop that touches each page of a large frame */
	MARK_NO_RETURN = 1 << 6,  /* a call that tracing has found not to return */
	MARK_COLD = 1 << 7,       /* the symbol of a part that was split off its function */
};

/* How many instructions lie between the head of a probe loop and its comparison, at most. */
#define PROBE_LOOP_REACH 3

struct code_listing {
	const struct arch *arch;
	const struct instruction_set *set;
	ARRAY(struct insn) instructions;
};

/* `ranges` are sorted, disjoint and loaded from the file. False when memory ran out. */
bool code_listing_read(struct code_listing *listing, const struct image *binary,
		       const span_array *ranges);
void code_listing_clear(struct code_listing *listing);

/* The index of the instruction that starts there, or NO_INSTRUCTION. */
uint32_t code_listing_find(const struct code_listing *listing, uint64_t elf_addr);
