#include "elf/jit_frames.h"

#include <elf.h>

#define NAMES "\0.text\0.shstrtab\0" JIT_FRAMES_SECTION

enum {
	SECTION_TEXT = 1,
	SECTION_NAMES,
	SECTION_RECORDS,
	SECTION_COUNT
};

/* The records follow, and then the code. */
struct file_start {
	Elf64_Ehdr header;
	Elf64_Shdr sections[SECTION_COUNT];
	char names[40];
};

static Elf64_Ehdr header_for(uint16_t machine)
{
	uint8_t order = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ELFDATA2MSB : ELFDATA2LSB;
	return (Elf64_Ehdr){
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, order, EV_CURRENT},
		.e_type = ET_DYN,
		.e_machine = machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct file_start, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTION_COUNT,
		.e_shstrndx = SECTION_NAMES,
	};
}

void jit_frames_write(struct buffer *out, uint16_t machine, struct bytes records,
		      uint64_t code_size)
{
	struct file_start start = {.header = header_for(machine), .names = NAMES};
	start.sections[SECTION_TEXT] = (Elf64_Shdr){.sh_name = 1,
						    .sh_type = SHT_PROGBITS,
						    .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
						    .sh_addr = JIT_FRAMES_BASE,
						    .sh_offset = sizeof(start) + records.size,
						    .sh_size = code_size};
	start.sections[SECTION_NAMES] =
		(Elf64_Shdr){.sh_name = sizeof("\0.text"),
			     .sh_type = SHT_STRTAB,
			     .sh_offset = offsetof(struct file_start, names),
			     .sh_size = sizeof(NAMES)};
	start.sections[SECTION_RECORDS] = (Elf64_Shdr){.sh_name = sizeof("\0.text\0.shstrtab"),
						       .sh_type = SHT_PROGBITS,
						       .sh_offset = sizeof(start),
						       .sh_size = records.size};
	buffer_append(out, &start, sizeof(start));
	buffer_append(out, records.data, records.size);
	uint8_t *code = buffer_reserve(out, code_size);
	if (code) {
		memset(code, 0, code_size);
		out->size += code_size;
	}
}
