/* The code and tables of a 32-bit ARM program. The first byte says how many entries of .ARM.exidx
 * come first; the rest is code, and whatever those point to. */

#include <elf.h>

#include "fuzz.h"

struct headers {
	Elf32_Ehdr file;
	Elf32_Phdr code;
	Elf32_Phdr table;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	uint32_t start = sizeof(struct headers), end = start + (uint32_t)size - 1;
	uint32_t table_size = MIN(8U * data[0], end - start);
	struct headers headers = {
		.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB,
				     1},
			 .e_type = ET_EXEC,
			 .e_machine = EM_ARM,
			 .e_version = EV_CURRENT,
			 .e_entry = start + table_size + 1,
			 .e_phoff = sizeof(Elf32_Ehdr),
			 .e_ehsize = sizeof(Elf32_Ehdr),
			 .e_phentsize = sizeof(Elf32_Phdr),
			 .e_phnum = 2},
		.code = {.p_type = PT_LOAD,
			 .p_filesz = end,
			 .p_memsz = end,
			 .p_flags = PF_R | PF_X},
		.table = {.p_type = PT_ARM_EXIDX,
			  .p_offset = start,
			  .p_vaddr = start,
			  .p_filesz = table_size},
	};
	SCOPED(buffer) elf = {0};
	buffer_append(&elf, &headers, sizeof(headers));
	buffer_append(&elf, data + 1, size - 1);
	convert_and_probe(&lone_host, buffer_bytes(&elf), PART_BIT(PART_UNWIND));
	return 0;
}
