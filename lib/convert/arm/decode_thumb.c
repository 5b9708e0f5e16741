/* The encodings are those of the ARMv7-A Architecture Reference Manual, chapter A6. */
#include "convert/arm/decode.h"

#define FIRST_WIDE 0xe800

static struct arm_instruction jumping(int32_t halfwords, bool is_conditional)
{
	return (struct arm_instruction){.operation = ARM_JUMP,
					.operand = 4 + 2 * halfwords,
					.is_conditional = is_conditional};
}

static struct arm_instruction comparing(uint32_t constant)
{
	return (struct arm_instruction){.operation = ARM_COMPARE, .operand = (int32_t)constant};
}

/* ---- Of 16 bits ---- */

static struct arm_instruction decode_high_registers(uint32_t half)
{
	unsigned target = bits_at(half, 7, 1) << 3 | bits_at(half, 0, 3);
	unsigned source = bits_at(half, 3, 4);
	switch (bits_at(half, 8, 2)) {
	case 0: /* add */
		return arm_writing(ARM_BIT(target));
	case 1: /* cmp */
		return arm_writing(0);
	case 2: /* mov */
		return arm_adding(target, source, 0, false);
	default: /* blx and bx */
		return bits_at(half, 7, 1) ? (struct arm_instruction){.operation = ARM_CALL}
					   : arm_adding(ARM_PC, source, 0, false);
	}
}

static struct arm_instruction decode_miscellaneous(uint32_t half)
{
	if ((half & 0x0500) == 0x0100) /* cbz and cbnz */
		return jumping((int32_t)(bits_at(half, 9, 1) << 5 | bits_at(half, 3, 5)), true);

	switch (bits_at(half, 8, 4)) {
	case 0:
		return arm_adding(ARM_SP, ARM_SP, 4 * bits_at(half, 0, 7), bits_at(half, 7, 1));
	case 4:
	case 5: /* push */
		return arm_decode_multiple(0x092d0000 | (half & 0xff) | (half & 0x100) << 6);
	case 12:
	case 13: /* pop */
		return arm_decode_multiple(0x08bd0000 | (half & 0xff) | (half & 0x100) << 7);
	case 2:
	case 10:
		return arm_result_in(bits_at(half, 0, 3));
	case 15:
		return (struct arm_instruction){
			.operation = ARM_IF_THEN,
			.operand = half & 15 ? 4 - (int32_t)trailing_zeros(half) : 0};
	case 14: /* bkpt */
		return arm_writing(0);
	default:
		return (struct arm_instruction){.operation = ARM_INVALID};
	}
}

static struct arm_instruction decode_word_at(unsigned base, uint32_t half)
{
	return arm_transferring((struct arm_transfer){.loads = bits_at(half, 11, 1),
						      .base = base,
						      .list = ARM_BIT(bits_at(half, 8, 3)),
						      .size = 4,
						      .distance = 4 * (half & 0xff),
						      .goes_up = true,
						      .steps_before = true});
}

static struct arm_instruction decode_low_registers(uint32_t half)
{
	unsigned low = bits_at(half, 0, 3), high = bits_at(half, 8, 3);
	if (half >> 10 == 7) /* adds or subs of a small constant */
		return arm_adding(low, bits_at(half, 3, 3), bits_at(half, 6, 3), half & 0x200);
	if (half >> 12 == 3)
		return arm_adding(high, high, half & 0xff, half & 0x800);
	if (half >> 12 == 2) /* movs and cmp */
		return half & 0x800 ? comparing(half & 0xff) : arm_result_in(high);
	bool compares = half >> 6 == 0x108 || half >> 7 == 0x85;
	return arm_result_in(compares ? ARM_PC : low);
}

static struct arm_instruction decode_narrow(uint32_t half)
{
	unsigned low = bits_at(half, 0, 3), high = bits_at(half, 8, 3);
	bool loads = bits_at(half, 11, 1);
	if (half < 0x4400)
		return decode_low_registers(half);

	switch (half >> 12) {
	case 4:
		return loads ? decode_word_at(ARM_PC, half) : decode_high_registers(half);
	case 5:
		return arm_result_in(bits_at(half, 9, 3) >= 3 ? low : ARM_PC);
	case 9:
		return decode_word_at(ARM_SP, half);
	case 10:
		return arm_adding(high, loads ? ARM_SP : ARM_PC, 4 * (half & 0xff), false);
	case 11:
		return decode_miscellaneous(half);
	case 12:
		return arm_writing(ARM_BIT(high) | (loads ? half & 0xff : 0));
	case 13:
		if (half >> 8 == 0xde)
			return (struct arm_instruction){.operation = ARM_TRAP};
		return half >> 8 == 0xdf ? arm_result_in(0) : jumping(signed_bits(half, 8), true);
	case 14:
		return jumping(signed_bits(half, 11), false);
	default:
		return arm_result_in(loads ? low : ARM_PC);
	}
}

/* ---- Of 32 bits, with the first halfword on top ---- */

static struct arm_instruction decode_pair(uint32_t word)
{
	unsigned first = bits_at(word, 12, 4), second = bits_at(word, 8, 4);
	bool loads = bits_at(word, 20, 1);
	if ((word & 0xffffffe0) == 0xe8dff000)
		return (struct arm_instruction){.operation = ARM_JUMP_TABLE,
						.operand = word & 0x10 ? 2 : 1};
	if (!(word & 0x01200000)) /* exclusive, or a jump by a table elsewhere */
		return arm_writing(loads ? ARM_BIT(first) : 0);

	struct arm_instruction instruction = arm_transferring((struct arm_transfer){
		.loads = loads,
		.base = bits_at(word, 16, 4),
		.list = ARM_BIT(first) | ARM_BIT(second),
		.size = 8,
		.distance = 4 * (word & 0xff),
		.goes_up = bits_at(word, 23, 1),
		.steps_before = bits_at(word, 24, 1),
		.writes_back = bits_at(word, 21, 1),
	});
	if (first >= second) {
		instruction.writes = loads ? instruction.list : 0;
		instruction.list = 0;
	}
	return instruction;
}

static struct arm_instruction decode_single(uint32_t word)
{
	unsigned base = bits_at(word, 16, 4), size = 1U << bits_at(word, 21, 2);
	bool is_far = bits_at(word, 23, 1) || base == ARM_PC;
	struct arm_transfer transfer = {
		.loads = bits_at(word, 20, 1),
		.base = base,
		.list = ARM_BIT(bits_at(word, 12, 4)),
		.size = size,
		.distance = bits_at(word, 0, is_far ? 12 : 8),
		.goes_up = bits_at(word, is_far ? 23 : 9, 1),
		.steps_before = is_far || bits_at(word, 10, 1),
		.writes_back = !is_far && bits_at(word, 8, 1),
	};
	if (is_far || bits_at(word, 11, 1))
		return arm_transferring(transfer);
	if (!transfer.loads)
		return arm_writing(0);
	return size == 4 ? arm_writing(transfer.list) : arm_result_in(bits_at(word, 12, 4));
}

static uint32_t expand_constant(uint32_t code)
{
	static const uint32_t repeats[] = {1, 0x00010001, 0x01000100, 0x01010101};
	return code >> 10 ? rotate_right(0x80 | (code & 0x7f), code >> 7)
			  : (code & 0xff) * repeats[code >> 8];
}

static struct arm_instruction decode_with_constant(uint32_t word)
{
	unsigned target = bits_at(word, 8, 4), base = bits_at(word, 16, 4);
	uint32_t code = bits_at(word, 26, 1) << 11 | bits_at(word, 12, 3) << 8 | (word & 0xff);
	unsigned kind = bits_at(word, 21, 5);
	if (target == ARM_PC)
		return kind == 13 ? comparing(expand_constant(code)) : arm_writing(0);
	if (kind == 8 || kind == 13) /* add and sub */
		return arm_adding(target, base, expand_constant(code), kind == 13);
	if (kind == 16 || kind == 21) /* addw and subw */
		return arm_adding(target, base, code, kind == 21);
	return arm_result_in(target);
}

static struct arm_instruction decode_branch(uint32_t word)
{
	uint32_t sign = bits_at(word, 26, 1), j1 = bits_at(word, 13, 1), j2 = bits_at(word, 11, 1);
	uint32_t low = bits_at(word, 0, 11);
	if (bits_at(word, 14, 1))
		return (struct arm_instruction){.operation = ARM_CALL};
	if (bits_at(word, 12, 1)) {
		uint32_t high = sign << 2 | (j1 == sign) << 1 | (j2 == sign);
		return jumping(signed_bits(high << 21 | bits_at(word, 16, 10) << 11 | low, 24),
			       false);
	}
	if (bits_at(word, 23, 3) == 7) /* hints, barriers and status registers */
		return (struct arm_instruction){.operation =
							word >> 20 == 0xf7f ? ARM_TRAP : ARM_OTHER};
	uint32_t high = sign << 2 | j2 << 1 | j1;
	return jumping(signed_bits(high << 17 | bits_at(word, 16, 6) << 11 | low, 20), true);
}

static struct arm_instruction decode_wide(uint32_t word)
{
	unsigned target = bits_at(word, 8, 4);
	if (word >> 27 == 0x1e)
		return word & 0x8000 ? decode_branch(word) : decode_with_constant(word);
	if (word >> 20 == 0xfff && (word & 0xffff) == 0xffff)
		return (struct arm_instruction){.operation = ARM_INVALID};
	if (bits_at(word, 26, 1))
		return arm_decode_coprocessor(word);
	if (word >> 25 == 0x74)
		return bits_at(word, 22, 1) ? decode_pair(word) : arm_decode_multiple(word);
	if ((word & 0xff100000) == 0xf9000000)
		return arm_decode_vector_transfer(word);
	if (word >> 25 == 0x7c)
		return decode_single(word);
	if ((word & 0xffef70f0) == 0xea4f0000) /* mov */
		return arm_adding(target, bits_at(word, 0, 4), 0, false);

	struct arm_instruction instruction = arm_result_in(target);
	if (word >> 23 == 0x1f7) /* a long multiplication */
		instruction.writes |= arm_result_in(bits_at(word, 12, 4)).writes;
	return instruction;
}

struct arm_instruction thumb_decode(uint32_t word)
{
	bool is_wide = (word & 0xffff) >= FIRST_WIDE;
	struct arm_instruction instruction =
		is_wide ? decode_wide(rotate_right(word, 16)) : decode_narrow(word & 0xffff);
	instruction.size = is_wide ? 4 : 2;
	return instruction;
}
