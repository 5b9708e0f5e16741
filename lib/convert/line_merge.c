/* Merges drafts into the lines part. Everything is numbered in the order in which the rows first
 * use it. That drops what no visible row uses, keeps neighbours in one cache line, and gives the
 * same bytes whichever thread drafted what. */
#include "base/spans.h"
#include "convert/line_draft.h"

/* A draft, and the final number of each of its records; 0 until it has one. */
struct origin {
	const struct line_draft *draft;
	uint32_t *scopes;
	uint32_t *functions;
	uint32_t *positions;
};

struct merge {
	struct origin *origins;
	size_t origin_count;
	struct line_draft merged; /* its records alone */
	ARRAY(uint64_t) starts;
	ARRAY(struct final_row {
		uint32_t scope;
		uint32_t position;
	}) rows;
};

static void merge_clear(struct merge *merge)
{
	for (size_t i = 0; i < merge->origin_count; i++) {
		free(merge->origins[i].scopes);
		free(merge->origins[i].functions);
		free(merge->origins[i].positions);
	}
	free(merge->origins);
	line_draft_clear(&merge->merged);
	free(merge->starts.items);
	free(merge->rows.items);
}

static uint32_t move_string(struct interner *to, const struct interner *from, uint32_t offset)
{
	const char *text = interned_string(from, offset);
	return intern_string(to, text, strlen(text));
}

static uint32_t move_function(struct line_draft *to, struct origin *from, uint32_t index)
{
	if (index && !from->functions[index]) {
		const struct line_draft *draft = from->draft;
		struct source_function function;
		memcpy(&function, draft->functions.data.data + index * sizeof(function),
		       sizeof(function));
		function.name = move_string(&to->strings, &draft->strings, function.name);
		function.problem = move_string(&to->strings, &draft->strings, function.problem);
		function.path = move_string(&to->paths, &draft->paths, function.path);
		from->functions[index] = draft_function(to, &function);
	}
	return from->functions[index];
}

static uint32_t move_position(struct line_draft *to, struct origin *from, uint32_t index)
{
	if (index && !from->positions[index]) {
		uint32_t record[POSITION_FIELD_COUNT];
		memcpy(record, from->draft->positions.data.data + index * sizeof(record),
		       sizeof(record));
		if (record[POSITION_FILE])
			record[POSITION_FILE] = move_string(&to->paths, &from->draft->paths,
							    record[POSITION_FILE] - 1) +
						1;
		from->positions[index] = intern_record(&to->positions, record, sizeof(record));
	}
	return from->positions[index];
}

static uint32_t move_scope(struct line_draft *to, struct origin *from, uint32_t index)
{
	if (index && !from->scopes[index]) {
		struct draft_scope scope = from->draft->scopes.items[index];
		scope.parent = move_scope(to, from, scope.parent);
		scope.call = move_position(to, from, scope.call);
		scope.function = move_function(to, from, scope.function);
		from->scopes[index] = (uint32_t)to->scopes.count;
		to->failed |= !array_push(&to->scopes, scope);
	}
	return from->scopes[index];
}

/* A row takes the place of one that starts with it, and is absorbed by an equal one before it. */
static void add_row(struct merge *merge, uint64_t start, struct final_row row)
{
	size_t count = merge->rows.count;
	if (count && merge->starts.items[count - 1] == start)
		count--;
	if (!count || memcmp(&merge->rows.items[count - 1], &row, sizeof(row)) != 0) {
		merge->starts.items[count] = start;
		merge->rows.items[count++] = row;
	}
	merge->starts.count = merge->rows.count = count;
}

static bool reserve_rows(struct merge *merge, size_t count)
{
	return array_reserve(&merge->starts, count) && array_reserve(&merge->rows, count);
}

/* A span's value is its piece's number, times the number of drafts, plus its draft's. */
static bool add_span(struct merge *merge, const struct span *span)
{
	struct origin *from = &merge->origins[span->value % merge->origin_count];
	const struct line_draft *draft = from->draft;
	size_t piece = span->value / merge->origin_count;
	size_t first = draft->pieces.items[piece].first_row;
	size_t end = piece + 1 < draft->pieces.count ? draft->pieces.items[piece + 1].first_row
						     : draft->rows.count;
	const struct draft_row *rows = draft->rows.items;
	if (first == end)
		return true;

	first +=
		MAX(count_keys_up_to(rows + first, end - first, sizeof(*rows), span->start), 1) - 1;
	end = first + count_keys_up_to(rows + first, end - first, sizeof(*rows), span->end - 1);
	if (!reserve_rows(merge, end - first + 1))
		return false;
	for (size_t i = first; i < end; i++) {
		struct final_row row = {.scope = move_scope(&merge->merged, from, rows[i].scope)};
		row.position = move_position(&merge->merged, from, rows[i].position);
		add_row(merge, MAX(rows[i].start, span->start), row);
	}
	add_row(merge, span->end, (struct final_row){0});
	return true;
}

static bool add_origin(struct merge *merge, size_t index, const struct line_draft *draft,
		       span_array *spans)
{
	struct origin *origin = &merge->origins[index];
	if (line_draft_failed(draft))
		return false;

	origin->draft = draft;
	origin->scopes = calloc(draft->scopes.count, sizeof(uint32_t));
	origin->functions = calloc(draft->functions.count, sizeof(uint32_t));
	origin->positions = calloc(draft->positions.count, sizeof(uint32_t));
	if (!origin->scopes || !origin->functions || !origin->positions ||
	    !array_reserve(spans, draft->pieces.count))
		return false;

	for (size_t i = 0; i < draft->pieces.count; i++) {
		const struct draft_piece *piece = &draft->pieces.items[i];
		spans->items[spans->count++] = (struct span){piece->start, piece->end, piece->rank,
							     i * merge->origin_count + index};
	}
	return true;
}

static bool merge_drafts(struct merge *merge, const struct line_draft *drafts, size_t count)
{
	AUTO_FREE span_array pieces = {0};
	AUTO_FREE span_array visible = {0};
	line_draft_init(&merge->merged);
	if (!(merge->origins = calloc(count + 1, sizeof(*merge->origins))))
		return false;

	merge->origin_count = count;
	for (size_t i = 0; i < count; i++)
		if (!add_origin(merge, i, &drafts[i], &pieces))
			return false;
	if (!spans_flatten(&pieces, &visible) || !reserve_rows(merge, 1))
		return false;

	add_row(merge, 0, (struct final_row){0});
	ARRAY_FOREACH(span, &visible)
		if (!add_span(merge, span))
			return false;
	return !line_draft_failed(&merge->merged);
}

void line_drafts_write(const struct line_draft *drafts, size_t count, struct part_writer *writer)
{
	SCOPED(merge) merge = {0};
	if (!merge_drafts(&merge, drafts, count)) {
		part_writer_fail(writer, -ENOMEM);
		return;
	}

	const struct line_draft *merged = &merge.merged;
	address_map_write(writer, CHUNK_LINE_MAP, merge.starts.items, merge.starts.count, NULL);
	table_write32(writer, CHUNK_LINE_ROWS, merge.rows.items, merge.rows.count, ROW_FIELD_COUNT);
	table_write32(writer, CHUNK_SCOPES, merged->scopes.items, merged->scopes.count,
		      SCOPE_FIELD_COUNT);
	table_write32(writer, CHUNK_FUNCTIONS, merged->functions.data.data, merged->functions.count,
		      FUNCTION_FIELD_COUNT);
	table_write32(writer, CHUNK_POSITIONS, merged->positions.data.data, merged->positions.count,
		      POSITION_FIELD_COUNT);
	part_writer_add_buffer(writer, CHUNK_PATHS, &merged->paths.data);
	part_writer_add_buffer(writer, CHUNK_STRINGS, &merged->strings.data);
}
