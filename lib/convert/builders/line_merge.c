/* Merges builders into the lines part. Everything is numbered in the order in which the rows first
 * use it. That drops what no visible row uses, keeps neighbours in one cache line, and gives the
 * same bytes whichever thread read what. */
#include "base/hash.h"
#include "base/spans.h"
#include "convert/builders/line_builder.h"

#define RECENT_SCOPES 4096

/* A builder, and the final number of each of its records; 0 until it has one. */
struct merge_input {
	const struct line_builder *builder;
	uint32_t *scopes; /* one allocation holds all three */
	uint32_t *functions;
	uint32_t *positions;
};

struct merge {
	const uint64_t *only; /* the addresses to keep, or NULL for all */
	size_t only_count;
	struct merge_input *inputs;
	size_t input_count;
	struct line_builder merged;            /* its records alone */
	uint32_t recent_scopes[RECENT_SCOPES]; /* by hash */
	ARRAY(uint64_t) starts;
	ARRAY(struct final_row {
		uint32_t scope;
		uint32_t position;
	}) rows;
};

static void merge_clear(struct merge *merge)
{
	for (size_t i = 0; i < merge->input_count; i++)
		free(merge->inputs[i].scopes);
	free(merge->inputs);
	line_builder_clear(&merge->merged);
	free(merge->starts.items);
	free(merge->rows.items);
}

static uint32_t move_string(struct interner *to, const struct interner *from, uint32_t offset)
{
	const char *text = interned_string(from, offset);
	return intern_string(to, text, strlen(text));
}

static uint32_t move_function(struct line_builder *to, struct merge_input *from, uint32_t index)
{
	if (index && !from->functions[index]) {
		const struct line_builder *builder = from->builder;
		struct source_function function;
		memcpy(&function, builder->functions.data.data + index * sizeof(function),
		       sizeof(function));
		function.name = move_string(&to->strings, &builder->strings, function.name);
		function.problem = move_string(&to->strings, &builder->strings, function.problem);
		function.path = move_string(&to->paths, &builder->paths, function.path);
		function.qualifier = move_function(to, from, function.qualifier);
		from->functions[index] = line_builder_function(to, &function);
	}
	return from->functions[index];
}

static uint32_t move_position(struct line_builder *to, struct merge_input *from, uint32_t index)
{
	if (index && !from->positions[index]) {
		uint32_t record[POSITION_FIELD_COUNT];
		memcpy(record, from->builder->positions.data.data + index * sizeof(record),
		       sizeof(record));
		if (record[POSITION_FILE])
			record[POSITION_FILE] = move_string(&to->paths, &from->builder->paths,
							    record[POSITION_FILE] - 1) +
						1;
		from->positions[index] = intern_record(&to->positions, record, sizeof(record));
	}
	return from->positions[index];
}

/* A compiler copies an inlined call, as for each path of an exception. The copies lie in one
 * function, so a small cache finds nearly all. */
static uint32_t add_scope(struct merge *merge, struct built_scope scope)
{
	struct line_builder *to = &merge->merged;
	uint32_t *recent = &merge->recent_scopes[hash_bytes(&scope, sizeof(scope)) % RECENT_SCOPES];
	if (*recent && memcmp(&to->scopes.items[*recent], &scope, sizeof(scope)) == 0)
		return *recent;
	to->failed |= !array_push(&to->scopes, scope);
	return *recent = to->failed ? 0 : (uint32_t)to->scopes.count - 1;
}

static uint32_t move_scope(struct merge *merge, struct merge_input *from, uint32_t index)
{
	struct line_builder *to = &merge->merged;
	if (index && !from->scopes[index]) {
		struct built_scope scope = from->builder->scopes.items[index];
		scope.parent = move_scope(merge, from, scope.parent);
		scope.call = move_position(to, from, scope.call);
		scope.function = move_function(to, from, scope.function);
		from->scopes[index] = add_scope(merge, scope);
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
	merge->starts.count = count;
	merge->rows.count = count;
}

static bool reserve_rows(struct merge *merge, size_t count)
{
	return array_reserve(&merge->starts, count) && array_reserve(&merge->rows, count);
}

/* A span's value is its piece's number, times the number of builders, plus its builder's. */
static bool add_span(struct merge *merge, const struct span *span)
{
	struct merge_input *from = &merge->inputs[span->value % merge->input_count];
	const struct line_builder *builder = from->builder;
	size_t piece = span->value / merge->input_count;
	size_t first = builder->pieces.items[piece].first_row;
	size_t end = piece + 1 < builder->pieces.count ? builder->pieces.items[piece + 1].first_row
						       : builder->rows.count;
	const struct built_row *rows = builder->rows.items;
	if (first == end)
		return true;

	first +=
		MAX(count_keys_up_to(rows + first, end - first, sizeof(*rows), span->start), 1) - 1;
	end = first + count_keys_up_to(rows + first, end - first, sizeof(*rows), span->end - 1);
	if (!reserve_rows(merge, end - first + 1))
		return false;
	for (size_t i = first; i < end; i++) {
		struct final_row row = {.scope = move_scope(merge, from, rows[i].scope)};
		row.position = move_position(&merge->merged, from, rows[i].position);
		add_row(merge, MAX(rows[i].start, span->start), row);
	}
	add_row(merge, span->end, (struct final_row){0});
	return true;
}

/* Adds the piece's span, or one for each address of it that is to be kept. */
static bool add_piece(const struct merge *merge, struct span piece, span_array *spans)
{
	if (!merge->only)
		return array_push(spans, piece);

	size_t i =
		count_keys_up_to(merge->only, merge->only_count, sizeof(uint64_t), piece.end - 1);
	for (struct span span = piece; piece.end && i > 0 && merge->only[i - 1] >= piece.start;
	     i--) {
		span.start = merge->only[i - 1];
		span.end = span.start + 1;
		if (!array_push(spans, span))
			return false;
	}
	return true;
}

static bool add_input(struct merge *merge, size_t index, const struct line_builder *builder,
		      span_array *spans)
{
	struct merge_input *input = &merge->inputs[index];
	if (line_builder_failed(builder))
		return false;

	size_t count = builder->scopes.count + builder->functions.count + builder->positions.count;
	input->scopes = calloc(count, sizeof(uint32_t));
	if (!input->scopes || !array_reserve(spans, merge->only ? 1 : builder->pieces.count))
		return false;
	input->functions = input->scopes + builder->scopes.count;
	input->positions = input->functions + builder->functions.count;
	input->builder = builder;

	for (size_t i = 0; i < builder->pieces.count; i++) {
		const struct built_piece *piece = &builder->pieces.items[i];
		struct span span = {piece->start, piece->end, piece->rank,
				    i * merge->input_count + index};
		if (!add_piece(merge, span, spans))
			return false;
	}
	return true;
}

static bool merge_builders(struct merge *merge, const struct line_builder *builders, size_t count)
{
	AUTO_FREE span_array pieces = {0};
	AUTO_FREE span_array visible = {0};
	line_builder_init(&merge->merged);
	merge->inputs = calloc(count + 1, sizeof(*merge->inputs));
	if (!merge->inputs)
		return false;

	merge->input_count = count;
	for (size_t i = 0; i < count; i++)
		if (!add_input(merge, i, &builders[i], &pieces))
			return false;
	if (!spans_flatten(&pieces, &visible) || !reserve_rows(merge, 1))
		return false;

	add_row(merge, 0, (struct final_row){0});
	ARRAY_FOREACH(span, &visible)
		if (!add_span(merge, span))
			return false;
	return !line_builder_failed(&merge->merged);
}

void line_builders_write_at(const struct line_builder *builders, size_t count,
			    const uint64_t *elf_addrs, size_t addr_count,
			    struct part_writer *writer)
{
	SCOPED(merge) merge = {.only = elf_addrs, .only_count = addr_count};
	if (!merge_builders(&merge, builders, count)) {
		part_writer_fail(writer, -ENOMEM);
		return;
	}

	const struct line_builder *merged = &merge.merged;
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

void line_builders_write(const struct line_builder *builders, size_t count,
			 struct part_writer *writer)
{
	line_builders_write_at(builders, count, NULL, 0, writer);
}
