/* Builds the lines part; and the call-sites part, which takes the same walk through the DWARF. */
#include "convert/breakpad/breakpad.h"
#include "convert/builders/parallel.h"
#include "convert/call_sites.h"
#include "convert/converter.h"
#include "convert/dwarf/module.h"
#include "convert/go/go.h"

/* Best first. The first source that sets its `input` in the part's header is the only one used. It
 * may fill the builders on a thread each. */
static const struct line_source {
	uint32_t input;
	int (*add)(const struct convert_job *job, struct line_builder *builders,
		   unsigned builder_count, struct symd_error *err);
} line_sources[] = {
	{.input = INPUT_DWARF, .add = dwarf_lines_add},
	{.input = INPUT_GOPCLNTAB, .add = go_lines_add},
	{.input = INPUT_BREAKPAD_LINES, .add = breakpad_lines_add},
};

struct line_builders {
	struct line_builder items[MAX_THREADS];
	unsigned count;
};

static void line_builders_clear(struct line_builders *builders)
{
	for (unsigned i = 0; i < builders->count; i++)
		line_builder_clear(&builders->items[i]);
}

static int gather(const struct convert_job *job, struct line_builders *builders,
		  struct symd_error *err)
{
	const struct part_header *header = &job->writer->header;
	size_t source_count = builders->items->keeps_calls ? 1 : COUNT_OF(line_sources);
	for (size_t i = 0; i < source_count; i++) {
		int r = line_sources[i].add(job, builders->items, builders->count, err);
		if (r < 0)
			return r;
		if (header->inputs & line_sources[i].input)
			break;
	}

	if (!(header->inputs & INPUT_DWARF)) {
		if (!files_binary(job->files))
			files_want(job->files, ROLE_MODULE, NULL, job->writer);
		files_want(job->files, ROLE_DEBUG, NULL, job->writer);
	}
	return 0;
}

static uint64_t wanted_key(const struct wanted *wanted)
{
	return (hash_bytes(wanted->id.data, wanted->id.size) + wanted->role) | (uint64_t)1 << 63;
}

/* Whether the new part lacks a side file that went into the old one, and has gone since. */
static bool loses_side_file(const struct part_writer *writer, const struct part *previous)
{
	SCOPED(int_map) lacked = {0};
	struct wanted wanted;
	if (!int_map_reserve(&lacked, previous->header->wanted_count))
		return true;
	for (struct cursor c = part_wanted(previous); wanted_decode(&c, &wanted);)
		*int_map_at(&lacked, wanted_key(&wanted)) = true;
	for (struct cursor c = cursor_over(buffer_bytes(&writer->wanted), false);
	     wanted_decode(&c, &wanted);)
		if (!int_map_get(&lacked, wanted_key(&wanted)))
			return true;
	return false;
}

/* Reading DWARF takes seconds, so a part that has it is built again only for a reason. */
static bool may_improve_on_dwarf(const struct convert_job *job)
{
	return image_has_dwarf(files_debug(job->files)) &&
	       (job->previous->origin.digest != job->writer->origin.digest ||
		job->previous->header->revision < CONVERTER_REVISION ||
		dwarf_side_file_has_come(job->files, job->previous));
}

/* Damage can hide units, and with them the files that they want. */
static bool is_worse(const struct part_writer *writer, const struct part *previous)
{
	if (!inputs_cover(writer->header.inputs, previous->header->inputs))
		return true;
	bool mends = previous->rank.is_graded
			     ? grade_compare(&writer->origin.grades[SOURCE_MAIN],
					     &previous->origin.grades[SOURCE_MAIN]) > 0
			     : part_is_damaged(previous);
	return (previous->header->inputs & INPUT_DWARF) && !mends &&
	       loses_side_file(writer, previous);
}

static int write_lines(const struct convert_job *job, struct symd_error *err)
{
	const struct part *previous = job->previous;
	if (previous && (previous->header->inputs & INPUT_DWARF) && !may_improve_on_dwarf(job))
		return 0;

	unsigned thread_count = job->files->host->thread_count;
	SCOPED(line_builders) builders = {.count = MIN(MAX(thread_count, 1), MAX_THREADS)};
	for (unsigned i = 0; i < builders.count; i++) {
		line_builder_init(&builders.items[i]);
		builders.items[i].keeps_calls = job->writer->header.kind == PART_CALL_SITES;
	}
	int r = gather(job, &builders, err);
	if (r < 0)
		return r;
	if (previous && is_worse(job->writer, previous))
		return 0;

	if (builders.items->keeps_calls)
		call_sites_write(builders.items, builders.count, job);
	else
		line_builders_write(builders.items, builders.count, job->writer);
	return 1;
}

const struct part_converter lines_converter = {
	.write = write_lines,
	.sections = (const char *const[]){"debug_info", "debug_str", "debug_line", "debug_ranges",
					  "debug_rnglists", "debug_abbrev", "debug_str_offsets",
					  "debug_addr", "debug_aranges", "debug_line_str",
					  "gopclntab", "symtab", "strtab", "breakpad", NULL},
	.skips_poorer_symtab = true,
};
