/* The encodings are those of the ARMv7-A Architecture Reference Manual, chapter A5. */
#include "convert/arm/decode.h"

enum {
	ALWAYS = 14,
	UNCONDITIONAL = 15
};
enum {
	SUB = 2,
	ADD = 4,
	TST = 8,
	CMN = 11,
	MOV = 13
};

struct arm_instruction arm_transferring(struct arm_transfer transfer)
{
	int32_t distance = (int32_t)(transfer.goes_up ? transfer.distance : -transfer.distance);
	struct arm_instruction instruction = {
		.operation = transfer.loads ? ARM_LOAD : ARM_STORE,
		.base = (uint8_t)transfer.base,
		.list = transfer.size >= 4 ? (uint16_t)transfer.list : 0,
		.operand = transfer.steps_before ? distance : 0,
		.step = transfer.writes_back ? distance : 0,
	};
	if (transfer.loads && transfer.size < 4)
		instruction.writes = (uint16_t)(transfer.list & ~ARM_BIT(ARM_PC));
	if (transfer.loads && transfer.base == ARM_PC) {
		instruction.literal_size = (uint8_t)transfer.size;
		instruction.literal_offset = distance;
	}
	return instruction;
}

struct arm_instruction arm_decode_multiple(uint32_t word)
{
	int32_t size = 4 * (int32_t)count_bits(word & 0xffff);
	bool goes_up = bits_at(word, 23, 1);
	bool skips_word = bits_at(word, 24, 1) == goes_up;
	int32_t step = goes_up ? size : -size;
	return (struct arm_instruction){
		.operation = bits_at(word, 20, 1) ? ARM_LOAD : ARM_STORE,
		.base = (uint8_t)bits_at(word, 16, 4),
		.list = (uint16_t)word,
		.operand = MIN(step, 0) + 4 * skips_word,
		.step = bits_at(word, 21, 1) ? step : 0,
	};
}

struct arm_instruction arm_decode_coprocessor(uint32_t word)
{
	bool loads = bits_at(word, 20, 1);
	if (bits_at(word, 25, 1))
		return arm_result_in((word & 0x01100010) == 0x00100010 ? bits_at(word, 12, 4)
								       : ARM_PC);
	if (!(word & 0x01a00000)) /* to or from two registers */
		return arm_writing(
			loads ? ARM_BIT(bits_at(word, 12, 4)) | ARM_BIT(bits_at(word, 16, 4)) : 0);
	return arm_transferring((struct arm_transfer){
		.loads = loads,
		.base = bits_at(word, 16, 4),
		.size = bits_at(word, 8, 1) ? 8 : 4,
		.distance = 4 * bits_at(word, 0, 8),
		.goes_up = bits_at(word, 23, 1),
		.writes_back = bits_at(word, 21, 1),
	});
}

struct arm_instruction arm_decode_vector_transfer(uint32_t word)
{
	return arm_result_in(bits_at(word, 0, 4) == ARM_PC ? ARM_PC : bits_at(word, 16, 4));
}

/* Completes `transfer` from the fields that all single loads and stores have. */
static struct arm_instruction decode_transfer(uint32_t word, bool adds_register,
					      struct arm_transfer transfer)
{
	transfer.base = bits_at(word, 16, 4);
	transfer.goes_up = bits_at(word, 23, 1);
	transfer.steps_before = bits_at(word, 24, 1);
	transfer.writes_back = !transfer.steps_before || bits_at(word, 21, 1);
	if (!adds_register)
		return arm_transferring(transfer);
	return arm_writing((transfer.loads ? transfer.list : 0) |
			   (transfer.writes_back ? ARM_BIT(transfer.base) : 0));
}

static struct arm_instruction decode_word_transfer(uint32_t word)
{
	return decode_transfer(word, bits_at(word, 25, 1),
			       (struct arm_transfer){.loads = bits_at(word, 20, 1),
						     .list = ARM_BIT(bits_at(word, 12, 4)),
						     .size = bits_at(word, 22, 1) ? 1 : 4,
						     .distance = bits_at(word, 0, 12)});
}

/* Of halfwords, signed bytes and pairs of words. */
static struct arm_instruction decode_other_transfer(uint32_t word)
{
	bool is_pair = !bits_at(word, 20, 1) && bits_at(word, 6, 1);
	struct arm_transfer transfer = {
		.loads = is_pair ? !bits_at(word, 5, 1) : bits_at(word, 20, 1),
		.list = (is_pair ? 3U : 1U) << bits_at(word, 12, 4),
		.size = is_pair ? 8 : 2,
		.distance = bits_at(word, 8, 4) << 4 | bits_at(word, 0, 4),
	};
	return decode_transfer(word, !bits_at(word, 22, 1), transfer);
}

static struct arm_instruction decode_arithmetic(uint32_t word)
{
	unsigned code = bits_at(word, 21, 4), target = bits_at(word, 12, 4);
	bool has_constant = bits_at(word, 25, 1);
	/* Without the flags, a comparison's code is that of movw, clz and the like. */
	if (code >= TST && code <= CMN)
		return arm_result_in(bits_at(word, 20, 1) ? ARM_PC : target);
	if (has_constant && (code == ADD || code == SUB))
		return arm_adding(target, bits_at(word, 16, 4),
				  rotate_right(word & 0xff, 2 * bits_at(word, 8, 4)), code == SUB);
	if (!has_constant && code == MOV && !(word & 0xff0))
		return arm_adding(target, bits_at(word, 0, 4), 0, false);
	return arm_writing(ARM_BIT(target));
}

static struct arm_instruction decode_with_registers(uint32_t word)
{
	if ((word & 0x0ffffff0) == 0x012fff10) /* bx */
		return arm_adding(ARM_PC, bits_at(word, 0, 4), 0, false);
	if ((word & 0x0ffffff0) == 0x012fff30) /* blx */
		return (struct arm_instruction){.operation = ARM_CALL};
	if ((word & 0x010000f0) == 0x90) /* a multiplication, which may be long */
		return arm_writing(ARM_BIT(bits_at(word, 16, 4)) | bits_at(word, 23, 1)
									   << bits_at(word, 12, 4));
	if ((word & 0xf0) == 0x90) /* an exclusive load or store */
		return arm_result_in(bits_at(word, 12, 4));
	return (word & 0x90) == 0x90 ? decode_other_transfer(word) : decode_arithmetic(word);
}

static struct arm_instruction decode_media(uint32_t word)
{
	if ((word & 0x0ff000f0) == 0x07f000f0)
		return (struct arm_instruction){.operation = ARM_TRAP};
	bool multiplies = bits_at(word, 23, 2) == 2;
	return arm_result_in(bits_at(word, multiplies ? 16 : 12, 4));
}

static struct arm_instruction decode_conditional(uint32_t word)
{
	switch (bits_at(word, 25, 3)) {
	case 0:
		return decode_with_registers(word);
	case 1:
		return decode_arithmetic(word);
	case 2:
		return decode_word_transfer(word);
	case 3:
		return word & 0x10 ? decode_media(word) : decode_word_transfer(word);
	case 4:
		return arm_decode_multiple(word);
	case 5:
		return (struct arm_instruction){.operation =
							bits_at(word, 24, 1) ? ARM_CALL : ARM_JUMP,
						.operand = 8 + 4 * signed_bits(word, 24)};
	default:
		return bits_at(word, 24, 4) == 15 ? arm_result_in(0) : arm_decode_coprocessor(word);
	}
}

static struct arm_instruction decode_unconditional(uint32_t word)
{
	if (bits_at(word, 25, 3) == 5)
		return (struct arm_instruction){.operation = ARM_CALL};
	if ((word & 0x0f100000) == 0x04000000)
		return arm_decode_vector_transfer(word);
	return (struct arm_instruction){.operation = word >> 20 == 0xfff ? ARM_INVALID : ARM_OTHER};
}

struct arm_instruction arm_decode(uint32_t word)
{
	unsigned condition = word >> 28;
	struct arm_instruction instruction =
		condition == UNCONDITIONAL ? decode_unconditional(word) : decode_conditional(word);
	instruction.size = 4;
	instruction.is_conditional = condition < ALWAYS;
	return instruction;
}
