#include "convert/convert.h"

#include "convert/converter.h"
#include "convert/elf/section.h"

/* Demangled names are made from a part and not from files, so they have no row. */
static const struct part_converter *const converters[PART_KIND_COUNT] = {
	[PART_SYMBOLS] = &symbols_converter,
	[PART_LINES] = &lines_converter,
	[PART_UNWIND] = &unwind_converter,
};

void converter_write_segments(const struct image *image, struct part_writer *writer)
{
	part_writer_begin(writer, CHUNK_SEGMENTS);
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

static int write_part(const struct part_converter *converter, struct convert_job job,
		      struct symd_error *err)
{
	if (!converter->inputs)
		return converter->write(&job, err);

	uint32_t inputs = converter->inputs(job.files);
	bool has_binary = files_binary(job.files) != NULL;
	bool has_dwarf = image_has_dwarf(files_debug(job.files));
	if (!has_binary)
		files_want(job.files, ROLE_MODULE, job.previous, job.writer);
	if (!has_dwarf)
		files_want(job.files, ROLE_DEBUG, job.previous, job.writer);

	struct part_header *header = &job.writer->header;
	header->inputs = inputs | (job.previous ? job.previous->header->inputs : 0);
	if (job.previous && !header_improves_on(header, job.previous->header))
		return 0;
	if (has_binary && has_dwarf && header->inputs == inputs)
		job.previous = NULL;
	return converter->write(&job, err);
}

int convert_part(struct module_files *files, enum part_kind kind, const struct part *previous,
		 int fd, struct symd_error *err)
{
	SCOPED(part_writer) writer = part_writer_start(fd, kind, files_build_id(files));
	struct convert_job job = {.files = files, .previous = previous, .writer = &writer};
	int r = files_best(files) ? write_part(converters[kind], job, err)
				  : fail(err, ENOENT, "no file with this build id is known");
	if (files->ran_out_of_memory)
		return fail_memory(err, "opening the module's files");
	if (r <= 0)
		return r;
	r = part_writer_finish(&writer, err);
	return r < 0 ? r : 1;
}

static bool is_read_by(const struct part_converter *converter, const struct image_section *section)
{
	const char *name = section->name + strspn(section->name, ".z");
	for (const char *const *known = converter->sections; *known; known++)
		if (strcmp(name, *known) == 0)
			return true;
	return false;
}

uint64_t convert_cost(struct module_files *files, enum part_kind kind)
{
	if (!converters[kind] || !files_best(files))
		return 0;

	uint64_t cost = 0;
	struct packed_section packed;
	ARRAY_FOREACH(image, &files->images)
		ARRAY_FOREACH(section, &(*image)->sections)
			if (is_read_by(converters[kind], section) &&
			    section_inspect(*image, section, &packed, NULL) >= 0)
				cost += packed.size;
	return cost;
}
