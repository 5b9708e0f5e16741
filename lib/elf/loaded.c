#include "elf/loaded.h"

#include "elf/notes.h"

#define MAX_SEGMENTS 1024

void elf_identity_clear(struct elf_identity *identity)
{
	buffer_clear(&identity->build_id);
	buffer_clear(&identity->layout);
}

int elf_identify(struct symd_memory memory, uint64_t base, struct elf_identity *ret)
{
	struct elf_file elf;
	int r = elf_read_header(memory, base, &elf);
	if (r < 0)
		return r;

	SCOPED(buffer) copy = {0};
	elf.segment_count = MIN(elf.segment_count, MAX_SEGMENTS);
	ret->has_all_notes = true;
	for (uint32_t i = 0; i < elf.segment_count; i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(&elf, i, &segment))
			return -ENODATA;
		if (segment.p_type == PT_LOAD)
			buffer_append(&ret->layout, &segment, sizeof(segment));
		if (segment.p_type != PT_NOTE || ret->build_id.size)
			continue;
		struct cursor notes =
			elf_read_notes(&elf, segment.p_offset, segment.p_filesz, &copy);
		struct bytes id = elf_build_id_in_notes(notes, segment.p_align);
		buffer_append(&ret->build_id, id.data, id.size);
		ret->has_all_notes &= !notes.overrun;
	}
	return copy.failed || ret->build_id.failed || ret->layout.failed ? -ENOMEM : 0;
}

bool elf_locate_code(struct symd_memory memory, uint64_t base, uint64_t runtime_addr,
		     uint64_t *ret_file_offset)
{
	struct elf_file elf;
	if (elf_read_header(memory, base, &elf) < 0)
		return false;

	uint64_t elf_addr = 0;
	bool is_first = true;
	for (uint32_t i = 0; i < MIN(elf.segment_count, MAX_SEGMENTS); i++) {
		Elf64_Phdr segment;
		if (!elf_read_segment(&elf, i, &segment) || segment.p_type != PT_LOAD)
			continue;
		if (is_first)
			elf_addr = runtime_addr - base + segment.p_vaddr - segment.p_offset;
		is_first = false;

		/* A segment's mapping starts at a page boundary. */
		uint64_t lead = segment.p_vaddr % MAX(segment.p_align, 1);
		if (segment.p_flags & PF_X &&
		    elf_addr - (segment.p_vaddr - lead) < lead + segment.p_filesz) {
			*ret_file_offset = elf_addr - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}
