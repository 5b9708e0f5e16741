#include "elf/loaded.h"

#include "elf/notes.h"

#define MAX_SEGMENTS 1024

void elf_identity_clear(struct elf_identity *identity)
{
	buffer_clear(&identity->build_id);
	buffer_clear(&identity->go_build_id);
	buffer_clear(&identity->layout);
}

static void keep_first(struct buffer *kept, struct bytes id)
{
	if (!kept->size)
		buffer_append(kept, id.data, id.size);
}

/* `position` counts from the ELF header. */
static void read_ids(const struct elf_file *elf, const Elf64_Phdr *segment, uint64_t position,
		     struct buffer *copy, struct elf_identity *ret)
{
	struct cursor notes = elf_read_notes(elf, position, segment->p_filesz, copy);
	struct bytes go_id = elf_go_build_id_in_notes(notes);
	ret->has_all_notes &= !notes.overrun;
	keep_first(&ret->build_id, elf_build_id_in_notes(notes, segment->p_align));
	keep_first(&ret->go_build_id, go_id);
	if (go_id.size)
		keep_first(&ret->build_id,
			   elf_build_id_at(elf, position + segment->p_filesz, copy));
}

static int identify(struct symd_memory memory, uint64_t base, bool is_loaded,
		    struct elf_identity *ret)
{
	struct elf_file elf;
	int r = elf_read_header(memory, base, &elf);
	if (r < 0)
		return r;

	Elf64_Phdr segment;
	uint64_t header_addr = 0;
	elf.segment_count = MIN(elf.segment_count, MAX_SEGMENTS);
	for (uint32_t i = 0; i < elf.segment_count; i++) {
		if (!elf_read_segment(&elf, i, &segment))
			return -ENODATA;
		if (segment.p_type != PT_LOAD)
			continue;
		if (!ret->layout.size)
			header_addr = segment.p_vaddr - segment.p_offset;
		buffer_append(&ret->layout, &segment, sizeof(segment));
	}

	/* patchelf moves notes to a segment of its own, whose address is not its offset. */
	SCOPED(buffer) copy = {0};
	ret->has_all_notes = true;
	for (uint32_t i = 0; i < elf.segment_count && elf_read_segment(&elf, i, &segment); i++)
		if (segment.p_type == PT_NOTE)
			read_ids(&elf, &segment,
				 is_loaded ? segment.p_vaddr - header_addr : segment.p_offset,
				 &copy, ret);
	bool failed = copy.failed || ret->build_id.failed || ret->go_build_id.failed ||
		      ret->layout.failed;
	return failed ? -ENOMEM : 0;
}

int elf_identify_file(int fd, struct elf_identity *ret)
{
	return identify(memory_of_file(&fd), 0, false, ret);
}

int elf_identify_bytes(struct bytes file, struct elf_identity *ret)
{
	return identify(memory_of_bytes(file), 0, false, ret);
}

int elf_identify_loaded(struct symd_memory memory, uint64_t base, struct elf_identity *ret)
{
	return identify(memory, base, true, ret);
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
