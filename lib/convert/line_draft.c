#include "convert/line_draft.h"

void line_draft_init(struct line_draft *draft)
{
	static const uint32_t no_position[POSITION_FIELD_COUNT] = {[POSITION_FILE] = 1};
	*draft = (struct line_draft){0};
	intern_string(&draft->strings, "", 0);
	intern_string(&draft->paths, "", 0);
	intern_record(&draft->positions, no_position, sizeof(no_position));
	draft_function(draft, &(struct source_function){0});
	draft->failed = !array_push(&draft->scopes, (struct draft_scope){0});
}

void line_draft_clear(struct line_draft *draft)
{
	interner_clear(&draft->strings);
	interner_clear(&draft->paths);
	interner_clear(&draft->functions);
	interner_clear(&draft->positions);
	free(draft->scopes.items);
	free(draft->rows.items);
	free(draft->pieces.items);
	*draft = (struct line_draft){0};
}

bool line_draft_failed(const struct line_draft *draft)
{
	return draft->failed || draft->strings.data.failed || draft->paths.data.failed ||
	       draft->functions.data.failed || draft->positions.data.failed;
}

uint32_t draft_string(struct line_draft *draft, const char *text)
{
	return text ? intern_string(&draft->strings, text, strlen(text)) : 0;
}

uint32_t draft_path(struct line_draft *draft, const char *path)
{
	return path ? intern_string(&draft->paths, path, strlen(path)) : 0;
}

uint32_t draft_function(struct line_draft *draft, const struct source_function *function)
{
	return intern_record(&draft->functions, function, sizeof(*function));
}

static uint32_t add_position(struct line_draft *draft, uint32_t scope,
			     const struct source_position *position)
{
	if (UNLIKELY(draft->failed || draft->functions.data.failed))
		return 0;

	const struct source_function *functions = (const void *)draft->functions.data.data;
	const struct source_function *function = &functions[draft->scopes.items[scope].function];
	bool is_relative = position->path && position->path == function->path &&
			   position->line >= function->line;
	uint32_t record[POSITION_FIELD_COUNT] = {
		[POSITION_FILE] = is_relative ? 0 : position->path + 1,
		[POSITION_LINE] = position->line - (is_relative ? function->line : 0),
		[POSITION_COLUMN] = position->column,
		[POSITION_DISCRIMINATOR] = position->discriminator,
	};
	return intern_record(&draft->positions, record, sizeof(record));
}

uint32_t draft_scope(struct line_draft *draft, uint32_t function, uint32_t parent,
		     const struct source_position *call)
{
	struct draft_scope scope = {.function = function, .parent = parent};
	if (parent && !draft->failed) {
		scope.depth = draft->scopes.items[parent].depth + 1;
		scope.call = add_position(draft, parent, call);
	}
	if (scope.depth > LINES_MAX_DEPTH)
		return 0;
	draft->failed |= draft->scopes.count >= UINT32_MAX || !array_push(&draft->scopes, scope);
	return draft->failed ? 0 : (uint32_t)draft->scopes.count - 1;
}

void draft_piece(struct line_draft *draft, uint64_t start, uint64_t end, uint64_t rank)
{
	struct draft_piece piece = {start, end, rank, draft->rows.count};
	draft->failed |= !array_push(&draft->pieces, piece);
}

void draft_row(struct line_draft *draft, uint64_t start, uint32_t scope,
	       const struct source_position *position)
{
	struct draft_row row = {start, scope, add_position(draft, scope, position)};
	draft->failed |= !array_push(&draft->rows, row);
}

void draft_truncate(struct line_draft *draft, size_t piece_count)
{
	if (piece_count < draft->pieces.count) {
		draft->rows.count = draft->pieces.items[piece_count].first_row;
		draft->pieces.count = piece_count;
	}
}
