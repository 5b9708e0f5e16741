#include "index/lines.h"

void lines_part_open(void *contents, struct part_reader *reader)
{
	struct lines_part *part = contents;
	address_map_open(&part->map, reader, CHUNK_LINE_MAP);
	table_open(&part->rows, reader, CHUNK_LINE_ROWS);
	table_open(&part->scopes, reader, CHUNK_SCOPES);
	table_open(&part->functions, reader, CHUNK_FUNCTIONS);
	table_open(&part->positions, reader, CHUNK_POSITIONS);
	part->strings = part_reader_strings(reader, CHUNK_STRINGS);
	part->paths = part_reader_strings(reader, CHUNK_PATHS);
}

/* Every scope is one deeper than its parent, so a chain is as long as its first scope says. */
static bool depths_are_sound(const struct table *scopes)
{
	bool sound = true;
	for (uint32_t i = 0; i < scopes->count; i++) {
		uint64_t depth = table_get(scopes, i, SCOPE_DEPTH);
		uint64_t parent = table_get(scopes, i, SCOPE_PARENT);
		sound &= (depth == 0) | (table_get(scopes, parent, SCOPE_DEPTH) + 1 == depth);
	}
	return sound;
}

static int validate_scopes(const struct lines_part *part, struct symd_error *err)
{
	const struct table *scopes = &part->scopes;
	if (!table_all_below(scopes, SCOPE_PARENT, scopes->count) ||
	    !table_all_below(scopes, SCOPE_CALL, part->positions.count) ||
	    !table_all_below(scopes, SCOPE_FUNCTION, part->functions.count))
		return fail_damaged(err, CHUNK_SCOPES, "a scope refers to what does not exist");
	if (!table_all_below(scopes, SCOPE_DEPTH, LINES_MAX_DEPTH + 1) || !depths_are_sound(scopes))
		return fail_damaged(err, CHUNK_SCOPES,
				    "a scope's depth does not follow its parent's");
	return 0;
}

int lines_part_validate(const void *contents, struct symd_error *err)
{
	const struct lines_part *part = contents;
	if (part->rows.count != part->map.row_count)
		return fail_damaged(err, CHUNK_LINE_ROWS, "it does not match the map");
	if (!table_all_below(&part->rows, ROW_SCOPE, part->scopes.count) ||
	    !table_all_below(&part->rows, ROW_POSITION, part->positions.count))
		return fail_damaged(err, CHUNK_LINE_ROWS, "a row refers to what does not exist");
	if (!table_all_below(&part->functions, FUNCTION_NAME, part->strings.size) ||
	    !table_all_below(&part->functions, FUNCTION_PROBLEM, part->strings.size))
		return fail_damaged(err, CHUNK_FUNCTIONS, "a name lies outside the strings");
	if (!table_all_below(&part->functions, FUNCTION_FILE, part->paths.size))
		return fail_damaged(err, CHUNK_FUNCTIONS, "a file lies outside the paths");
	if (!table_all_below(&part->functions, FUNCTION_QUALIFIER, part->functions.count))
		return fail_damaged(err, CHUNK_FUNCTIONS, "a qualifier does not exist");
	if (!table_all_below(&part->positions, POSITION_FILE, part->paths.size + 1))
		return fail_damaged(err, CHUNK_POSITIONS, "a file lies outside the paths");

	int r = validate_scopes(part, err);
	return r < 0 ? r : address_map_validate(&part->map, CHUNK_LINE_MAP, err);
}
