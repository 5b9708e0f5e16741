/* The tables of Go's runtime. A real binary is too large to fuzz, so the input is put in a least
 * ELF file that leads to it: a byte of options, a byte for the size of each table but the last, and
 * the tables. The file is also the functions' code. */

#include <elf.h>

#include "fuzz.h"

#define BASE 0x1000
#define TABLE_COUNT 5 /* names, units' files, paths, programs, functions */

struct go_binary {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	uint64_t module[48]; /* runtime.moduledata */
	uint32_t magic;
	uint8_t padding[2];
	uint8_t instruction_size;
	uint8_t pointer_size;
	uint64_t function_count;
};

static struct go_binary empty_binary(uint8_t options, size_t size)
{
	return (struct go_binary){
		.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
			   .e_type = ET_EXEC,
			   .e_machine = (options >> 1 & 7) == 4 ? EM_AARCH64 : EM_X86_64,
			   .e_version = EV_CURRENT,
			   .e_phoff = sizeof(Elf64_Ehdr),
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_phentsize = sizeof(Elf64_Phdr),
			   .e_phnum = 1},
		.segment = {PT_LOAD, PF_R | PF_W | PF_X, 0, BASE, BASE, size, size, 8},
		.module = {[0] = BASE + offsetof(struct go_binary, magic), [22] = BASE},
		.magic = 0xfffffff0 + (options & 1),
		.instruction_size = options >> 1 & 7,
		.pointer_size = 8,
		.function_count = options >> 4,
	};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(bytes_of(data, size), false);
	uint8_t options = cursor_u8(&c);
	struct bytes sizes = cursor_bytes(&c, TABLE_COUNT - 1);
	struct bytes tables = bytes_of(c.at, cursor_left(&c));
	if (c.overrun)
		return 0;

	struct go_binary binary = empty_binary(options, sizeof(binary) + tables.size);
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		size_t length = i < sizes.size ? sizes.data[i] : cursor_left(&c);
		binary.module[1 + 3 * i] = BASE + sizeof(binary) + (size_t)(c.at - tables.data);
		binary.module[2 + 3 * i] = i == 1 ? length / 4 : length;
		cursor_skip(&c, i < sizes.size ? length : 8 * binary.function_count);
	}
	binary.module[17] = binary.function_count + 1;
	binary.module[21] = BASE + cursor_u32(&c); /* where the last function ends */
	binary.module[38] = binary.module[1];      /* inlined calls lie among the names */

	SCOPED(buffer) elf = {0};
	buffer_append(&elf, &binary, sizeof(binary));
	buffer_append(&elf, tables.data, tables.size);
	convert_and_probe(&lone_host, buffer_bytes(&elf),
			  PART_BIT(PART_LINES) | PART_BIT(PART_UNWIND));
	return 0;
}
