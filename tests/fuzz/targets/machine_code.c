/* Code without CFI, in a least ELF file: a byte of options, the offset of the entry point, and the
 * instructions. */

#include <elf.h>

#include "fuzz.h"

#define BASE 0x1000

enum option {
	OPTION_AARCH64 = 1 << 0,
	OPTION_PROGRAM = 1 << 1,
};

struct bare_binary {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor c = cursor_over(bytes_of(data, size), false);
	uint8_t options = cursor_u8(&c);
	uint8_t entry_offset = cursor_u8(&c);
	size_t code_size = cursor_left(&c);
	struct bare_binary binary = {
		.header = {.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
			   .e_type = options & OPTION_PROGRAM ? ET_EXEC : ET_DYN,
			   .e_machine = options & OPTION_AARCH64 ? EM_AARCH64 : EM_X86_64,
			   .e_version = EV_CURRENT,
			   .e_entry = BASE + entry_offset,
			   .e_phoff = sizeof(Elf64_Ehdr),
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_phentsize = sizeof(Elf64_Phdr),
			   .e_phnum = 1},
		.segment = {PT_LOAD, PF_R | PF_W | PF_X, sizeof(binary), BASE, BASE, code_size,
			    code_size, 8},
	};

	SCOPED(buffer) elf = {0};
	buffer_append(&elf, &binary, sizeof(binary));
	buffer_append(&elf, c.at, code_size);
	convert_and_probe(&lone_host, buffer_bytes(&elf), PART_BIT(PART_UNWIND));
	return 0;
}
