/* The load segments by which a module's file offsets are translated. Its index has those of the
 * first copy that was seen, and patchelf or objcopy may have moved the code in this one. */
#include "elf/header.h"
#include "libsymd/modules/locate.h"

/* Holds either table of most files, which so takes one read. */
#define WINDOW_SIZE 4096

static struct symd_memory read_window(const int *fd, uint64_t offset, uint8_t window[WINDOW_SIZE])
{
	ssize_t size = pread(*fd, window, WINDOW_SIZE, (off_t)offset);
	struct symd_memory memory = memory_of_file(fd);
	memory.stack_addr = offset;
	memory.stack = window;
	memory.stack_size = (size_t)MAX(size, 0);
	return memory;
}

/* A debug file has the binary's program headers, sometimes unchanged, but none of its bytes. */
static bool is_debug_file(struct elf_file elf, const int *fd)
{
	uint8_t window[WINDOW_SIZE];
	elf.memory = read_window(fd, elf.header.e_shoff, window);

	bool has_bytes = elf.section_count == 0;
	Elf64_Shdr section;
	for (uint64_t i = 0; i < elf.section_count && elf_read_section(&elf, i, &section); i++) {
		if (!(section.sh_flags & SHF_ALLOC) || section.sh_type == SHT_NOTE ||
		    !section.sh_size)
			continue;
		if ((section.sh_flags & (SHF_EXECINSTR | SHF_WRITE)) == SHF_EXECINSTR)
			return section.sh_type == SHT_NOBITS;
		has_bytes |= section.sh_type != SHT_NOBITS;
	}
	return !has_bytes;
}

void module_rebase_segments(struct client_module *module)
{
	struct symd_segment *segments = (struct symd_segment *)module->index.segments;
	for (size_t i = module->index.segment_count; module->counts_from_base && i--;)
		segments[i].elf_addr -= segments[0].elf_addr;
}

int module_set_segments(struct client_module *module, struct bytes headers, struct symd_error *err)
{
	size_t count = headers.size / sizeof(Elf64_Phdr);
	if (!headers.data || count == 0)
		return 0;
	struct symd_segment *segments = arena_calloc(&module->strings, count, sizeof(*segments));
	if (!segments)
		return fail_memory(err, "opening a module");

	for (size_t i = 0; i < count; i++) {
		Elf64_Phdr header;
		memcpy(&header, headers.data + i * sizeof(header), sizeof(header));
		segments[i] = (struct symd_segment){
			.elf_addr = header.p_vaddr,
			.memory_size = header.p_memsz,
			.file_offset = header.p_offset,
			.file_size = header.p_filesz,
			.flags = header.p_flags,
		};
	}
	module->index.segments = segments;
	module->index.segment_count = count;
	module_rebase_segments(module);

	/* Only the daemon knows whether a module without a file counts from its base. */
	bool must_ask = segments[0].elf_addr && !module->has_file && module->build_id.size;
	return must_ask ? module_symbols_size(module, &(uint64_t){0}, err) : 0;
}

int module_read_segments(struct client_module *module, int fd, struct symd_error *err)
{
	uint8_t window[WINDOW_SIZE];
	struct elf_file elf;
	if (elf_read_header(read_window(&fd, 0, window), 0, &elf) < 0 || !elf.segment_count ||
	    is_debug_file(elf, &fd))
		return 0;

	SCOPED(buffer) headers = {0};
	Elf64_Phdr header;
	for (uint32_t i = 0; i < elf.segment_count && elf_read_segment(&elf, i, &header); i++)
		if (header.p_type == PT_LOAD)
			buffer_append(&headers, &header, sizeof(header));
	if (headers.failed)
		return fail_memory(err, "opening a module");
	return module_set_segments(module, buffer_bytes(&headers), err);
}
