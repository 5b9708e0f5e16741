#include "convert/convert.h"

#include "convert/elf/section.h"
#include "convert/lines.h"
#include "convert/symbols.h"
#include "convert/unwind/unwind.h"

static int build_unwind(struct sources *sources, const struct part *previous,
			struct part_writer *writer, struct symd_error *err)
{
	return convert_unwind(sources_binary(sources), sources_debug(sources),
			      previous ? &previous->unwind : NULL,
			      previous ? previous->header->inputs : 0, writer, err);
}

/* Starts the header of a part that can keep what `previous` has. Returns the part to keep from. */
static const struct part *plan(struct sources *sources, uint32_t inputs,
			       const struct part *previous, struct part_writer *writer)
{
	if (!sources_binary(sources))
		sources_want(sources, ROLE_MODULE, previous, writer);
	if (!image_has_dwarf(sources_debug(sources)))
		sources_want(sources, ROLE_DEBUG, previous, writer);
	writer->header.inputs = inputs | (previous ? previous->header->inputs : 0);

	bool has_every_file = sources_binary(sources) && image_has_dwarf(sources_debug(sources));
	return has_every_file && writer->header.inputs == inputs ? NULL : previous;
}

static int write_part(struct sources *sources, const struct part *previous,
		      struct part_writer *writer, struct symd_error *err)
{
	if (writer->header.kind == PART_LINES)
		return convert_lines(sources, previous, writer, err);

	bool is_symbols = writer->header.kind == PART_SYMBOLS;
	uint32_t inputs = is_symbols
				  ? symbols_inputs(sources)
				  : unwind_inputs(sources_binary(sources), sources_debug(sources));
	const struct part *kept = plan(sources, inputs, previous, writer);
	if (previous && !header_improves_on(&writer->header, previous->header))
		return 0;

	int r = (is_symbols ? convert_symbols : build_unwind)(sources, kept, writer, err);
	return r < 0 ? r : 1;
}

int convert_part(struct sources *sources, enum part_kind kind, const struct part *previous, int fd,
		 struct symd_error *err)
{
	SCOPED(part_writer) writer = part_writer_start(fd, kind, sources_build_id(sources));
	int r = sources_best(sources) ? write_part(sources, previous, &writer, err)
				      : fail(err, ENOENT, "no file with this build id is known");
	if (sources->ran_out_of_memory)
		return fail_memory(err, "opening the module's files");
	if (r <= 0)
		return r;
	r = part_writer_finish(&writer, err);
	return r < 0 ? r : 1;
}

static bool is_read_for(const struct image_section *section, enum part_kind kind)
{
	static const char *const names[][7] = {
		[PART_SYMBOLS] = {"symtab", "dynsym", "strtab", "dynstr", "gnu_debugdata"},
		[PART_LINES] = {"debug_info", "debug_str", "debug_line", "debug_ranges",
				"debug_rnglists", "gopclntab"},
		[PART_UNWIND] = {"eh_frame", "debug_frame"},
	};
	const char *name = section->name + strspn(section->name, ".z");
	for (const char *const *known = names[kind]; *known; known++)
		if (strcmp(name, *known) == 0)
			return true;
	return false;
}

uint64_t convert_cost(struct sources *sources, enum part_kind kind)
{
	if (kind != part_kind_parent(kind) || !sources_best(sources))
		return 0;

	uint64_t cost = 0;
	struct packed_section packed;
	ARRAY_FOREACH(image, &sources->images)
		ARRAY_FOREACH(section, &(*image)->sections)
			if (is_read_for(section, kind) &&
			    section_inspect(*image, section, &packed, NULL) >= 0)
				cost += packed.size;
	return cost;
}
