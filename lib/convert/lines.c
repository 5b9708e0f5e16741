#include "convert/lines.h"

#include "convert/dwarf/draft.h"
#include "convert/go/go.h"
#include "convert/parallel.h"

struct drafts {
	struct line_draft items[MAX_THREADS];
	unsigned count;
};

static void drafts_clear(struct drafts *drafts)
{
	for (unsigned i = 0; i < drafts->count; i++)
		line_draft_clear(&drafts->items[i]);
}

/* The DWARF is let go before the drafts are merged, so that the two never take memory together. */
static int draft_dwarf(struct sources *sources, struct drafts *drafts, struct part_writer *writer,
		       struct symd_error *err)
{
	SCOPED(dwarf_module) module = {0};
	int r = dwarf_module_open(&module, sources, err);
	if (r >= 0)
		r = dwarf_draft(&module, drafts->items, drafts->count, err);
	if (r >= 0)
		dwarf_module_report(&module, writer);
	return r;
}

/* Go keeps a table of its own. For any other module the part stays empty until DWARF is found. */
static void draft_without_dwarf(struct sources *sources, struct line_draft *draft,
				struct part_writer *writer)
{
	const struct image *binary = sources_binary(sources);
	if (go_table_expected(binary)) {
		writer->header.inputs |= INPUT_GOPCLNTAB;
		go_lines_add(binary, draft, writer);
	}
	if (!binary)
		sources_want(sources, ROLE_MODULE, NULL, writer);
	sources_want(sources, ROLE_DEBUG, NULL, writer);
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

int convert_lines(struct sources *sources, const struct part *previous, struct part_writer *writer,
		  struct symd_error *err)
{
	bool had_dwarf = previous && (previous->header->inputs & INPUT_DWARF);
	bool has_dwarf = image_has_dwarf(sources_debug(sources));
	if (had_dwarf && (!has_dwarf || (previous->header->revision >= CONVERTER_REVISION &&
					 !dwarf_side_file_has_come(sources, previous))))
		return 0;

	SCOPED(drafts) drafts = {.count = MIN(MAX(sources->host->thread_count, 1), MAX_THREADS)};
	for (unsigned i = 0; i < drafts.count; i++)
		line_draft_init(&drafts.items[i]);
	int r = has_dwarf ? draft_dwarf(sources, &drafts, writer, err) : 0;
	if (r < 0)
		return r;

	if (!(writer->header.inputs & INPUT_DWARF))
		draft_without_dwarf(sources, &drafts.items[0], writer);
	if (previous && (!header_improves_on(&writer->header, previous->header) ||
			 (had_dwarf && loses_side_file(writer, previous))))
		return 0;

	line_drafts_write(drafts.items, drafts.count, writer);
	return 1;
}
