/* x86-64's instructions, decoded by Zydis. */
#include <Zydis/Zydis.h>
#include <elf.h>

#include "convert/code/instruction.h"

#define RAX 0
#define RBP 6
#define RSP 7
#define WORD 8

/* Of the general register that holds this one. */
static uint8_t number_of(ZydisRegister name)
{
	static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	bool is_general = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15;
	return is_general ? numbers[whole - ZYDIS_REGISTER_RAX] : NO_REGISTER;
}

/* NO_REGISTER unless the operand is a general register of at least so many bits. */
static uint8_t register_of(const ZydisDecodedOperand *operand, unsigned bits)
{
	bool fits = operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size >= bits;
	return fits ? number_of(operand->reg.value) : NO_REGISTER;
}

/* NO_REGISTER unless the operand is memory at a fixed distance from a register. */
static uint8_t base_of(const ZydisDecodedOperand *operand)
{
	bool fits = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !operand->mem.index &&
		    operand->mem.segment != ZYDIS_REGISTER_FS &&
		    operand->mem.segment != ZYDIS_REGISTER_GS;
	return fits ? number_of(operand->mem.base) : NO_REGISTER;
}

static void note_registers(const ZydisDecodedOperand *operands, size_t count, struct insn *ret)
{
	for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			ret->reads |= (uint32_t)(register_mask(number_of(operand->mem.base)) |
						 register_mask(number_of(operand->mem.index)));
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			uint64_t mask = register_mask(number_of(operand->reg.value));
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				ret->writes |= mask;
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
				ret->reads |= (uint32_t)mask;
		}
	}
}

static void compute(struct insn *ret, enum operation operation, uint8_t to, uint8_t base,
		    int64_t operand)
{
	if (to == NO_REGISTER)
		return;
	ret->operation = operation;
	ret->first = to;
	ret->base = base;
	ret->operand = operand;
	ret->writes = 0;
}

static void transfer(struct insn *ret, enum operation operation, uint8_t held, uint8_t base,
		     int64_t offset)
{
	ret->operation = operation;
	ret->first = held;
	ret->base = base;
	ret->operand = offset;
	ret->width = WORD;
	ret->reads = (uint32_t)register_mask(base);
	ret->writes = 0;
}

static void push(struct insn *ret, uint8_t held)
{
	transfer(ret, OP_STORE, held, RSP, -WORD);
	ret->stepped = RSP;
	ret->step = -WORD;
}

static void pop(struct insn *ret, uint8_t held, uint8_t base)
{
	transfer(ret, OP_LOAD, held, base, 0);
	ret->stepped = RSP;
	ret->step = WORD;
}

static void describe_move(const ZydisDecodedOperand *to, const ZydisDecodedOperand *from,
			  struct insn *ret)
{
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && register_of(to, 32) != NO_REGISTER) {
		int64_t value = to->size == 32 ? (uint32_t)from->imm.value.u : from->imm.value.s;
		compute(ret, OP_ADD, register_of(to, 32), NO_REGISTER, value);
	} else if (base_of(to) != NO_REGISTER) {
		transfer(ret, OP_STORE, register_of(from, 64), base_of(to), to->mem.disp.value);
		ret->width = (uint8_t)(to->size / 8);
	} else if (register_of(from, 64) != NO_REGISTER) {
		compute(ret, OP_ADD, register_of(to, 64), register_of(from, 64), 0);
	} else if (base_of(from) != NO_REGISTER && register_of(to, 64) != NO_REGISTER) {
		transfer(ret, OP_LOAD, register_of(to, 64), base_of(from), from->mem.disp.value);
	}
}

static void describe_sum(uint8_t to, const ZydisDecodedOperand *term, int64_t sign,
			 struct insn *ret)
{
	ret->second = register_of(term, 64);
	if (term->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		compute(ret, OP_ADD, to, to, sign * term->imm.value.s);
	else if (ret->second != NO_REGISTER)
		compute(ret, OP_ADD_REGISTER, to, to, sign);
}

static int64_t from_next(const struct insn *instruction, int64_t distance)
{
	return (int64_t)(instruction->elf_addr + instruction->size + (uint64_t)distance);
}

static void describe_data(const ZydisDecodedInstruction *decoded,
			  const ZydisDecodedOperand *operands, struct insn *ret)
{
	const ZydisDecodedOperand *source = &operands[1];
	uint8_t first = register_of(operands, 64);
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		if (decoded->operand_width == 64)
			push(ret, decoded->operand_count_visible ? first : NO_REGISTER);
		break;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		if (decoded->operand_width == 64)
			pop(ret, decoded->operand_count_visible ? first : NO_REGISTER, RSP);
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		pop(ret, RBP, RBP);
		break;
	case ZYDIS_MNEMONIC_MOV:
		describe_move(operands, source, ret);
		break;
	case ZYDIS_MNEMONIC_LEA:
		if (source->mem.base == ZYDIS_REGISTER_RIP)
			compute(ret, OP_ADDRESS, first, NO_REGISTER,
				from_next(ret, source->mem.disp.value));
		else if (base_of(source) != NO_REGISTER)
			compute(ret, OP_ADD, first, base_of(source), source->mem.disp.value);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		describe_sum(first, source, decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1, ret);
		break;
	case ZYDIS_MNEMONIC_AND:
		if (first == RSP)
			compute(ret, OP_ALIGN, RSP, RSP, 0);
		break;
	case ZYDIS_MNEMONIC_XOR:
		if (register_of(operands, 32) == register_of(source, 32))
			compute(ret, OP_ADD, register_of(operands, 32), NO_REGISTER, 0);
		break;
	case ZYDIS_MNEMONIC_CMP:
		if (first == RSP)
			compute(ret, OP_COMPARE_SP, register_of(source, 64), NO_REGISTER, 0);
		break;
	default:
		break;
	}
}

static enum operation flow_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_INT3:
		return OP_PADDING;
	case ZYDIS_MNEMONIC_ENDBR64:
		return OP_LABEL;
	case ZYDIS_MNEMONIC_CALL:
		return OP_CALL;
	case ZYDIS_MNEMONIC_JMP:
		return decoded->raw.imm[0].is_relative ? OP_JUMP : OP_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return OP_RETURN;
	case ZYDIS_MNEMONIC_SYSCALL:
		return OP_SYSCALL;
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSRET:
		return OP_TRAP;
	default:
		return decoded->raw.imm[0].is_relative ? OP_BRANCH : OP_OTHER;
	}
}

static void decode(void *decoder, struct bytes code, struct insn *ret)
{
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (ZYAN_FAILED(
		    ZydisDecoderDecodeFull(decoder, code.data, code.size, &decoded, operands))) {
		ret->size = 1;
		ret->operation = OP_INVALID;
		return;
	}

	ret->size = decoded.length;
	ret->operation = flow_of(&decoded);
	if (decoded.raw.imm[0].is_relative) {
		ret->operand = from_next(ret, decoded.raw.imm[0].value.s);
	} else if (ret->operation == OP_SYSCALL) {
		ret->writes = REGISTER_BIT(RAX);
		note_registers(operands, decoded.operand_count, ret);
	} else if (ret->operation == OP_OTHER) {
		note_registers(operands, decoded.operand_count, ret);
		describe_data(&decoded, operands, ret);
	}
}

/* Of the forms of nop that assemblers and linkers pad with, or else 0. */
static size_t nop_size(struct bytes code)
{
	static const struct {
		uint8_t modrm;
		uint8_t size;
	} long_nops[] = {{0x00, 3}, {0x40, 4}, {0x44, 5}, {0x80, 7}, {0x84, 8}};

	size_t at = 0;
	while (at + 1 < code.size && (code.data[at] == 0x66 || code.data[at] == 0x2e))
		at++;
	if (code.data[at] == 0x90 || code.data[0] == 0xcc || code.data[0] == 0)
		return at + 1;
	for (size_t i = 0; i < COUNT_OF(long_nops); i++)
		if (at + long_nops[i].size <= code.size && code.data[at] == 0x0f &&
		    code.data[at + 1] == 0x1f && code.data[at + 2] == long_nops[i].modrm)
			return at + long_nops[i].size;
	return 0;
}

static size_t padding_size(struct bytes code)
{
	size_t at = 0;
	for (size_t size = 1; size && at < code.size; at += size)
		size = nop_size(bytes_of(code.data + at, code.size - at));
	return at;
}

static void *open_decoder(void)
{
	ZydisDecoder *decoder = malloc(sizeof(*decoder));
	if (decoder)
		ZydisDecoderInit(decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return decoder;
}

const struct instruction_set x86_64_instructions = {
	.machine = EM_X86_64,
	.preserved = 0xf048, /* rbx, rbp, r12 to r15 */
	.padding_size = padding_size,
	.open = open_decoder,
	.decode = decode,
	.close = free,
};
