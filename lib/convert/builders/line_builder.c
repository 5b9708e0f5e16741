#include "convert/builders/line_builder.h"

void line_builder_init(struct line_builder *builder)
{
	static const uint32_t no_position[POSITION_FIELD_COUNT] = {[POSITION_FILE] = 1};
	*builder = (struct line_builder){0};
	intern_string(&builder->strings, "", 0);
	intern_string(&builder->paths, "", 0);
	intern_record(&builder->positions, no_position, sizeof(no_position));
	line_builder_function(builder, &(struct source_function){0});
	builder->failed = !array_push(&builder->scopes, (struct built_scope){0});
}

void line_builder_clear(struct line_builder *builder)
{
	interner_clear(&builder->strings);
	interner_clear(&builder->paths);
	interner_clear(&builder->functions);
	interner_clear(&builder->positions);
	free(builder->scopes.items);
	free(builder->rows.items);
	free(builder->pieces.items);
	free(builder->callers.items);
	free(builder->calls.items);
	*builder = (struct line_builder){0};
}

bool line_builder_failed(const struct line_builder *builder)
{
	return builder->failed || builder->strings.data.failed || builder->paths.data.failed ||
	       builder->functions.data.failed || builder->positions.data.failed;
}

uint32_t line_builder_string(struct line_builder *builder, const char *text)
{
	return text ? intern_string(&builder->strings, text, strlen(text)) : 0;
}

uint32_t line_builder_path(struct line_builder *builder, const char *path)
{
	return path ? intern_string(&builder->paths, path, strlen(path)) : 0;
}

uint32_t line_builder_function(struct line_builder *builder, const struct source_function *function)
{
	return intern_record(&builder->functions, function, sizeof(*function));
}

static uint32_t add_position(struct line_builder *builder, uint32_t scope,
			     const struct source_position *position)
{
	if (UNLIKELY(builder->failed || builder->functions.data.failed))
		return 0;

	const struct source_function *functions = (const void *)builder->functions.data.data;
	const struct source_function *function = &functions[builder->scopes.items[scope].function];
	bool is_relative = position->path && position->path == function->path &&
			   position->line >= function->line;
	uint32_t record[POSITION_FIELD_COUNT] = {
		[POSITION_FILE] = is_relative ? 0 : position->path + 1,
		[POSITION_LINE] = position->line - (is_relative ? function->line : 0),
		[POSITION_COLUMN] = position->column,
		[POSITION_DISCRIMINATOR] = position->discriminator,
	};
	return intern_record(&builder->positions, record, sizeof(record));
}

uint32_t line_builder_scope(struct line_builder *builder, uint32_t function, uint32_t parent,
			    const struct source_position *call)
{
	struct built_scope scope = {.function = function, .parent = parent};
	if (parent && !builder->failed) {
		scope.depth = builder->scopes.items[parent].depth + 1;
		scope.call = add_position(builder, parent, call);
	}
	if (scope.depth > LINES_MAX_DEPTH)
		return 0;
	builder->failed |=
		builder->scopes.count >= UINT32_MAX || !array_push(&builder->scopes, scope);
	return builder->failed ? 0 : (uint32_t)builder->scopes.count - 1;
}

void line_builder_piece(struct line_builder *builder, uint64_t start, uint64_t end, uint64_t rank)
{
	struct built_piece piece = {start, end, rank, builder->rows.count};
	builder->failed |= !array_push(&builder->pieces, piece);
}

void line_builder_row(struct line_builder *builder, uint64_t start, uint32_t scope,
		      const struct source_position *position)
{
	struct built_row row = {start, scope, add_position(builder, scope, position)};
	builder->failed |= !array_push(&builder->rows, row);
}

void line_builder_caller(struct line_builder *builder, struct built_caller caller)
{
	caller.piece_end = builder->pieces.count;
	caller.call_end = builder->calls.count;
	builder->failed |= !array_push(&builder->callers, caller);
}

void line_builder_truncate(struct line_builder *builder, size_t piece_count)
{
	while (builder->callers.count && array_last(&builder->callers)->piece_end > piece_count)
		builder->callers.count--;
	if (piece_count < builder->pieces.count) {
		builder->rows.count = builder->pieces.items[piece_count].first_row;
		builder->pieces.count = piece_count;
	}
}
