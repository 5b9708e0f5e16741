/* AArch64's instructions, decoded by Capstone. Its version 4 knows nothing after ARMv8.0, and is
 * unreliable about which operands are written, so those are told by the encoding. */
#include <capstone/capstone.h>
#include <elf.h>

#include "convert/code/instruction.h"

#define FP 29
#define LR 30
#define SP 31
#define WORD 8
#define INSTRUCTION_SIZE 4
#define NOP 0xd503201fU

struct capstone {
	csh handle;
	cs_insn *decoded;
};

/* Instructions that need no operands, or that Capstone lacks. */
static const struct encoding {
	uint32_t mask;
	uint32_t bits;
	enum operation operation;
} encodings[] = {
	{0xffffffff, NOP, OP_PADDING},
	{0xffffff9f, 0xd503231f, OP_SIGN},          /* paciasp and its like */
	{0xffffff9f, 0xd503239f, OP_AUTHENTICATE},  /* autiasp */
	{0xffffff3f, 0xd503241f, OP_LABEL},         /* bti */
	{0xfffff01f, 0xd503201f, OP_OTHER},         /* other hints */
	{0xfffff000, 0xd65f0000, OP_RETURN},        /* ret, retaa */
	{0xfefff000, 0xd61f0000, OP_JUMP_INDIRECT}, /* br, braa */
	{0xfefff000, 0xd63f0000, OP_CALL},          /* blr, blraa */
	{0xffe0001f, 0xd4000001, OP_SYSCALL},
	{0xffe0001f, 0xd4200000, OP_TRAP}, /* brk */
	{0xffe0001f, 0xd4400000, OP_TRAP}, /* hlt */
	{0xfffff000, 0xd69f0000, OP_TRAP}, /* eret */
	{0xffff0000, 0x00000000, OP_TRAP}, /* udf */
};

static uint8_t vector_number(unsigned index)
{
	return index >= 8 && index < 16 ? (uint8_t)(FIRST_VECTOR + index - 8) : NO_REGISTER;
}

/* NO_REGISTER unless it is a tracked register, and a word wide. */
static uint8_t word_number(unsigned name)
{
	if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28)
		return (uint8_t)(name - ARM64_REG_X0);
	if (name >= ARM64_REG_D0 && name <= ARM64_REG_D31)
		return vector_number(name - ARM64_REG_D0);
	if (name == ARM64_REG_X29 || name == ARM64_REG_X30)
		return name == ARM64_REG_X29 ? FP : LR;
	return name == ARM64_REG_SP ? SP : NO_REGISTER;
}

/* Of the tracked register that overlaps this one. */
static uint8_t number_of(unsigned name)
{
	static const unsigned banks[] = {ARM64_REG_B0, ARM64_REG_H0, ARM64_REG_S0, ARM64_REG_Q0,
					 ARM64_REG_V0};
	if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30)
		return (uint8_t)(name - ARM64_REG_W0);
	for (size_t i = 0; i < COUNT_OF(banks); i++)
		if (name - banks[i] < 32)
			return vector_number(name - banks[i]);
	return word_number(name);
}

static uint8_t register_of(const cs_arm64_op *operand)
{
	bool is_plain = operand->type == ARM64_OP_REG && !operand->shift.value &&
			(!operand->ext || operand->ext == ARM64_EXT_UXTX);
	return is_plain ? word_number(operand->reg) : NO_REGISTER;
}

static int64_t immediate_of(const cs_arm64_op *operand)
{
	return (int64_t)((uint64_t)operand->imm << operand->shift.value);
}

static void compute(struct insn *ret, enum operation operation, uint8_t to, uint8_t base,
		    int64_t operand)
{
	if (to >= FIRST_VECTOR)
		return;
	ret->operation = operation;
	ret->first = to;
	ret->base = base;
	ret->operand = operand;
	ret->writes = 0;
}

/* Of a load or a store. The registers come first, then the address, then any later step. */
static void describe_transfer(const cs_insn *decoded, size_t count, struct insn *ret)
{
	const cs_arm64 *detail = &decoded->detail->arm64;
	const cs_arm64_op *operands = detail->operands;
	const cs_arm64_op *address = &operands[count];
	bool loads = decoded->mnemonic[0] == 'l';
	for (size_t i = 0; loads && i < count; i++)
		ret->writes |= register_mask(number_of(operands[i].reg));

	ret->base = word_number(address->mem.base);
	ret->reads = (uint32_t)register_mask(ret->base);
	bool steps_after = count + 1 < detail->op_count;
	if (address->mem.index || (steps_after && address[1].type != ARM64_OP_IMM)) {
		ret->writes |= steps_after ? register_mask(ret->base) : 0;
		return;
	}

	ret->operation = loads ? OP_LOAD : OP_STORE;
	ret->operand = address->mem.disp;
	ret->width = 1;
	if (steps_after || detail->writeback) {
		ret->stepped = ret->base;
		ret->step = (int16_t)(steps_after ? address[1].imm : address->mem.disp);
	}
	static const unsigned whole[] = {ARM64_INS_LDR, ARM64_INS_LDUR, ARM64_INS_LDP,
					 ARM64_INS_STR, ARM64_INS_STUR, ARM64_INS_STP};
	for (size_t i = 0; i < COUNT_OF(whole); i++) {
		if (decoded->id != whole[i])
			continue;
		ret->first = register_of(&operands[0]);
		ret->second = count == 2 ? register_of(&operands[1]) : NO_REGISTER;
		if (ret->first != NO_REGISTER || ret->second != NO_REGISTER)
			ret->width = (uint8_t)(count * WORD);
		ret->writes &= ~(register_mask(ret->first) | register_mask(ret->second));
	}
}

static void describe_sum(const cs_arm64_op *operands, int64_t sign, struct insn *ret)
{
	uint8_t to = register_of(&operands[0]);
	uint8_t base = register_of(&operands[1]);
	if (base == NO_REGISTER)
		return;
	ret->second = register_of(&operands[2]);
	if (operands[2].type == ARM64_OP_IMM)
		compute(ret, OP_ADD, to, base, sign * immediate_of(&operands[2]));
	else if (ret->second != NO_REGISTER)
		compute(ret, OP_ADD_REGISTER, to, base, sign);
}

static void describe_data(const cs_insn *decoded, struct insn *ret)
{
	const cs_arm64_op *operands = decoded->detail->arm64.operands;
	const cs_arm64_op *source = &operands[1];
	uint8_t first = operands->type == ARM64_OP_REG ? number_of(operands->reg) : NO_REGISTER;
	ret->writes = register_mask(first);
	switch (decoded->id) {
	case ARM64_INS_MOV:
	case ARM64_INS_MOVZ:
		if (source->type == ARM64_OP_IMM)
			compute(ret, OP_ADD, first, NO_REGISTER, immediate_of(source));
		else if (register_of(source) != NO_REGISTER)
			compute(ret, OP_ADD, register_of(operands), register_of(source), 0);
		break;
	case ARM64_INS_MOVK:
		if (source->shift.value == 16)
			compute(ret, OP_SET_HIGH, first, first, source->imm);
		break;
	case ARM64_INS_ADD:
	case ARM64_INS_SUB:
		describe_sum(operands, decoded->id == ARM64_INS_ADD ? 1 : -1, ret);
		break;
	case ARM64_INS_AND:
		if (first == SP)
			compute(ret, OP_ALIGN, SP, register_of(source), 0);
		break;
	case ARM64_INS_ADR:
	case ARM64_INS_ADRP:
		compute(ret, decoded->id == ARM64_INS_ADR ? OP_ADDRESS : OP_PAGE, first,
			NO_REGISTER, source->imm);
		break;
	case ARM64_INS_CMP:
	case ARM64_INS_CMN:
	case ARM64_INS_TST:
	case ARM64_INS_CCMP:
	case ARM64_INS_CCMN:
	case ARM64_INS_FCMP:
	case ARM64_INS_FCMPE:
	case ARM64_INS_FCCMP:
	case ARM64_INS_FCCMPE:
		ret->writes = 0;
		if (first == SP)
			compute(ret, OP_COMPARE_SP, register_of(source), NO_REGISTER, 0);
		break;
	default:
		break;
	}
}

static void describe(const cs_insn *decoded, uint32_t word, struct insn *ret)
{
	const cs_arm64 *detail = &decoded->detail->arm64;
	for (size_t i = 0; i < detail->op_count; i++) {
		if (detail->operands[i].type == ARM64_OP_MEM) {
			describe_transfer(decoded, i, ret);
			return;
		}
		if (detail->operands[i].type == ARM64_OP_REG)
			ret->reads |= (uint32_t)register_mask(number_of(detail->operands[i].reg));
	}

	bool is_unconditional = (word & 0x7c000000) == 0x14000000;
	bool is_conditional = (word & 0x7c000000) == 0x34000000 || word >> 24 == 0x54;
	if (is_unconditional || is_conditional) {
		ret->operation = is_conditional ? OP_BRANCH : word >> 31 ? OP_CALL : OP_JUMP;
		ret->operand = detail->operands[detail->op_count - 1].imm;
	} else if (detail->op_count) {
		describe_data(decoded, ret);
	}
}

/* Nearly every instruction has its result's register in its lowest bits. */
static void describe_unknown(uint32_t word, struct insn *ret)
{
	unsigned result = word & 31;
	bool adds_vector_length = (word & 0xffa0f800) == 0x04205000;
	bool is_sve = (word & 0x1e000000) == 0x04000000;
	bool counts_elements = (word & 0xff20c000) == 0x0420c000;
	bool is_simd = (word & 0x0e000000) == 0x0e000000;
	if (is_simd || (is_sve && !counts_elements && !adds_vector_length))
		ret->writes = register_mask(vector_number(result));
	else if (result != SP || adds_vector_length)
		ret->writes = REGISTER_BIT(result);
}

static void decode(void *decoder, struct bytes code, struct insn *ret)
{
	struct capstone *capstone = decoder;
	ret->size = (uint8_t)MIN(code.size, INSTRUCTION_SIZE - ret->elf_addr % INSTRUCTION_SIZE);
	if (ret->size < INSTRUCTION_SIZE) {
		ret->operation = OP_INVALID;
		return;
	}

	uint32_t word = load_u32(code.data);
	for (size_t i = 0; i < COUNT_OF(encodings); i++) {
		if ((word & encodings[i].mask) == encodings[i].bits) {
			ret->operation = encodings[i].operation;
			ret->writes = ret->operation == OP_SYSCALL ? REGISTER_BIT(0) : 0;
			return;
		}
	}
	uint64_t elf_addr = ret->elf_addr;
	if (cs_disasm_iter(capstone->handle, &code.data, &code.size, &elf_addr, capstone->decoded))
		describe(capstone->decoded, word, ret);
	else
		describe_unknown(word, ret);
}

static size_t padding_size(struct bytes code)
{
	size_t at = 0;
	while (at + INSTRUCTION_SIZE <= code.size &&
	       (load_u32(code.data + at) == NOP || load_u32(code.data + at) == 0))
		at += INSTRUCTION_SIZE;
	return at;
}

static void close_decoder(void *decoder)
{
	struct capstone *capstone = decoder;
	if (capstone->decoded)
		cs_free(capstone->decoded, 1);
	cs_close(&capstone->handle);
	free(capstone);
}

static void *open_decoder(void)
{
	struct capstone *capstone = calloc(1, sizeof(*capstone));
	if (!capstone)
		return NULL;
	if (cs_open(CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, &capstone->handle) == CS_ERR_OK &&
	    cs_option(capstone->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
		capstone->decoded = cs_malloc(capstone->handle);
	if (capstone->decoded)
		return capstone;
	close_decoder(capstone);
	return NULL;
}

const struct instruction_set aarch64_instructions = {
	.machine = EM_AARCH64,
	.preserved = 0xff3ff80000, /* x19 to x29, d8 to d15 */
	.first_vector_column = 72,
	.padding_size = padding_size,
	.open = open_decoder,
	.decode = decode,
	.close = close_decoder,
};
