#include "convert/converter.h"

void converter_write_segments(const struct image *image, const char *chunk,
			      struct part_writer *writer)
{
	part_writer_begin(writer, chunk);
	ARRAY_FOREACH(header, &image->segments) {
		struct symd_segment segment;
		memset(&segment, 0, sizeof(segment)); /* its padding goes to disk too */
		segment.elf_addr = header->p_vaddr;
		segment.memory_size = header->p_memsz;
		segment.file_offset = image->is_binary ? header->p_offset : 0;
		segment.file_size = image->is_binary ? header->p_filesz : 0;
		segment.flags = header->p_flags;
		if (header->p_type == PT_LOAD)
			part_writer_append(writer, &segment, sizeof(segment));
	}
}
