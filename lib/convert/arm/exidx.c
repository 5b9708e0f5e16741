#include "convert/arm/exidx.h"

#include "base/cursor.h"

#define ENTRY_SIZE 8
#define CANNOT_UNWIND 1
#define COMPACT 0x80000000U
#define MAX_OPCODES (3 + 255 * 4)
#define MAX_FRAME_SIZE (1 << 28)

/* Follows the 31-bit offset in the word at `elf_addr`. */
static uint64_t follow(uint64_t elf_addr, uint32_t word)
{
	return (uint32_t)(elf_addr + (uint64_t)signed_bits(word, 31));
}

uint64_t exidx_start(const struct exidx *table, size_t index)
{
	size_t offset = index * ENTRY_SIZE;
	uint64_t pointer = follow(table->elf_addr + offset, load_u32(table->entries.data + offset));
	return image_code_addr(table->binary, pointer);
}

struct exidx exidx_open(const struct image *binary)
{
	struct exidx table = {.binary = binary};
	const GElf_Phdr *segment = image_find_segment(binary, PT_ARM_EXIDX);
	const struct image_section *section = image_find_type(binary, SHT_ARM_EXIDX);
	if (!segment && !section)
		return table;

	uint64_t count = (section ? section->header.sh_size : segment->p_filesz) / ENTRY_SIZE;
	table.elf_addr = section ? section->header.sh_addr : segment->p_vaddr;
	table.entries = image_loaded_at(binary, table.elf_addr);
	for (uint64_t last = 0; table.count < MIN(count, table.entries.size / ENTRY_SIZE);
	     table.count++) {
		uint64_t start = exidx_start(&table, table.count);
		if (start < last)
			break;
		last = start;
	}
	table.is_damaged = table.count < count;
	return table;
}

size_t exidx_count_up_to(const struct exidx *table, uint64_t elf_addr)
{
	size_t low = 0;
	for (size_t high = table->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (exidx_start(table, middle) <= elf_addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* ---- An entry's opcodes ---- */

struct opcodes {
	uint8_t bytes[MAX_OPCODES];
	size_t size;
};

static void take_bytes(struct opcodes *opcodes, uint32_t word, unsigned count)
{
	while (count--)
		opcodes->bytes[opcodes->size++] = (uint8_t)(word >> 8 * count);
}

/* The ABI leaves a personality routine's data to it, but those of GCC and LLVM all start alike. */
static bool read_opcodes(struct cursor c, struct opcodes *ret)
{
	uint32_t word = cursor_u32(&c);
	unsigned more_words = 0;
	if (!(word & COMPACT)) {
		word = cursor_u32(&c);
		more_words = word >> 24;
		take_bytes(ret, word, 3);
	} else if (word >> 24 == 0x80) {
		take_bytes(ret, word, 3);
	} else if (word >> 24 <= 0x82) {
		more_words = bits_at(word, 16, 8);
		take_bytes(ret, word, 2);
	} else {
		return false;
	}
	while (more_words--)
		take_bytes(ret, cursor_u32(&c), 4);
	return !c.overrun;
}

/* ---- Running them. Until the end, slots count from the frame's base. ---- */

/* Once the stack pointer has come from memory, no rule can say where further things lie. */
static bool advance(struct arm_frame *frame, int64_t size)
{
	int64_t offset = frame->offset + size;
	frame->offset = (int32_t)offset;
	return offset > -MAX_FRAME_SIZE && offset < MAX_FRAME_SIZE &&
	       !(frame->saved & ARM_BIT(ARM_SP));
}

static bool pop(struct arm_frame *frame, unsigned registers)
{
	int32_t slot = frame->offset;
	if (!registers || !advance(frame, 4 * (int64_t)count_bits(registers)))
		return false;
	frame->saved |= registers;
	for (; registers; registers &= registers - 1, slot += 4)
		frame->slots[trailing_zeros(registers)] = slot;
	return true;
}

static bool take_sp_from(struct arm_frame *frame, unsigned number)
{
	if (frame->saved & ARM_BIT(number)) {
		frame->slots[ARM_SP] = frame->slots[number];
		frame->saved |= ARM_BIT(ARM_SP);
		return true;
	}
	frame->base = number;
	frame->offset = 0;
	return !frame->saved && number != ARM_SP && number != ARM_PC;
}

/* Of the opcodes from 0xb1 on. Nothing but their size matters of the coprocessors' registers. */
static bool run_rare_opcode(struct cursor *c, unsigned code, struct arm_frame *frame)
{
	int64_t doubles = 8 * (int64_t)((code & 7) + 1);
	uint64_t operand;
	switch (code) {
	case 0xb1:
		operand = cursor_u8(c);
		return operand < 16 && pop(frame, (unsigned)operand);
	case 0xb2:
		operand = cursor_uleb(c);
		return advance(frame, 0x204 + 4 * (int64_t)MIN(operand, MAX_FRAME_SIZE));
	case 0xb3:
	case 0xc6:
	case 0xc8:
	case 0xc9:
		return advance(frame, 8 * ((cursor_u8(c) & 15) + 1) + (code == 0xb3 ? 4 : 0));
	case 0xb4: /* the return address's authentication code */
		return advance(frame, 4);
	case 0xb5:
		return true;
	case 0xc7:
		return advance(frame, 4 * (int64_t)count_bits(cursor_u8(c)));
	default:
		if (code >> 3 == 0xb8 >> 3)
			return advance(frame, doubles + 4);
		return (code >> 3 == 0xc0 >> 3 || code >> 3 == 0xd0 >> 3) &&
		       advance(frame, doubles);
	}
}

static bool run_opcode(struct cursor *c, unsigned code, struct arm_frame *frame)
{
	int64_t size = 4 * (int64_t)((code & 0x3f) + 1);
	if (code < 0x80)
		return advance(frame, code & 0x40 ? -size : size);
	if (code < 0x90)
		return pop(frame, (code & 15) << 12 | (unsigned)cursor_u8(c) << 4);
	if (code < 0xa0)
		return take_sp_from(frame, code & 15);
	if (code < 0xb0)
		return pop(frame, ((2U << (code & 7)) - 1) << 4 | (code & 8 ? ARM_BIT(ARM_LR) : 0));
	return run_rare_opcode(c, code, frame);
}

static int run_opcodes(struct bytes opcodes, struct arm_frame *frame, struct symd_error *err)
{
	static const uint8_t refusal[] = {0x80, 0x00}, finish = 0xb0;
	*frame = (struct arm_frame){.base = ARM_SP};
	for (struct cursor c = cursor_over(opcodes, false); cursor_left(&c) && *c.at != finish;) {
		if (cursor_left(&c) >= sizeof(refusal) && !memcmp(c.at, refusal, sizeof(refusal)))
			return 0;
		unsigned code = cursor_u8(&c);
		if (!run_opcode(&c, code, frame) || c.overrun)
			return fail(err, EBADMSG, "its opcode 0x%02x cannot be followed", code);
	}
	for (unsigned left = frame->saved; left; left &= left - 1)
		frame->slots[trailing_zeros(left)] -= frame->offset;
	return 1;
}

int exidx_frame(const struct exidx *table, size_t index, struct arm_frame *ret,
		struct symd_error *err)
{
	size_t offset = index * ENTRY_SIZE + 4;
	struct bytes data = bytes_of(table->entries.data + offset, 4);
	uint32_t word = load_u32(data.data);
	if (word == CANNOT_UNWIND || (table->is_damaged && index + 1 == table->count))
		return 0;
	if (!(word & COMPACT))
		data = image_loaded_at(table->binary, follow(table->elf_addr + offset, word));

	struct opcodes opcodes;
	opcodes.size = 0;
	if (!read_opcodes(cursor_over(data, false), &opcodes))
		return fail(err, EBADMSG, "its opcodes are missing, or of an unknown kind");
	return run_opcodes(bytes_of(opcodes.bytes, opcodes.size), ret, err);
}
