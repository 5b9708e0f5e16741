#include "convert/go/go.h"

#include "base/sort.h"
#include "convert/go/go_function.h"

static bool open_table(const struct image *binary, struct go_table *ret, struct part_writer *writer)
{
	struct symd_error err;
	if (!go_table_expected(binary))
		return false;
	int r = go_table_open(binary, ret, &err);
	if (r < 0)
		part_writer_note(writer, "%s", err.message);
	return r == 0;
}

static void note_damage(struct part_writer *writer, size_t count)
{
	if (count)
		part_writer_note(writer, "Go's function table has %zu damaged entries", count);
}

bool go_symbols_add(const struct image *binary, struct symbol_list *list,
		    struct part_writer *writer)
{
	struct go_table table;
	if (!open_table(binary, &table, writer))
		return true;

	size_t damaged = 0;
	for (size_t i = 0; i < table.function_count; i++) {
		struct go_function function;
		if (!go_function_read(&table, i, &function)) {
			damaged++;
			continue;
		}
		/* An entry without lines can stand for a whole section of C code. */
		struct symbol symbol = {
			.start = function.elf_addr,
			.size = go_function_size(&function),
			.name = function.name,
			.name_length = (uint32_t)strlen(function.name),
			.flags = SYMBOL_IS_CODE | SYMBOL_IS_TYPED,
		};
		if (symbol.size && !array_push(&list->symbols, symbol))
			return false;
	}
	note_damage(writer, damaged);
	return true;
}

struct go_lines {
	struct line_draft *draft;
	/* The rest is of the function at hand. */
	struct go_function function;
	go_row_array rows;
	uint32_t physical_scope;
	ARRAY(uint32_t) call_scopes;
	/* Neighbouring rows mostly share a path. */
	const char *last_path;
	uint32_t last_path_number;
};

static void go_lines_clear(struct go_lines *lines)
{
	free(lines->rows.items);
	free(lines->call_scopes.items);
}

static struct source_position position_of(struct go_lines *lines, const struct go_row *row)
{
	if (row->path != lines->last_path) {
		lines->last_path = row->path;
		lines->last_path_number = draft_path(lines->draft, row->path);
	}
	return (struct source_position){.path = lines->last_path_number, .line = row->line};
}

/* The table does not say in which file a function is declared. */
static uint32_t add_function(struct line_draft *draft, const char *name, uint32_t start_line,
			     const char *problem)
{
	return draft_function(draft,
			      &(struct source_function){.name = draft_string(draft, name),
							.line = start_line,
							.compiler = SYMD_COMPILER_GO,
							.problem = draft_string(draft, problem)});
}

static uint32_t add_physical_scope(struct go_lines *lines, const char *problem)
{
	const struct go_function *function = &lines->function;
	return draft_scope(
		lines->draft,
		add_function(lines->draft, function->name, function->start_line, problem), 0, NULL);
}

/* 0 for a call that has not been read. */
static uint32_t scope_of(const struct go_lines *lines, const struct go_row *row)
{
	if (row->call == GO_NO_CALL)
		return lines->physical_scope;
	return row->call < lines->call_scopes.count ? lines->call_scopes.items[row->call] : 0;
}

/* Reads the calls up to number `last`. Each comes after the one that it was inlined into. */
static void add_call_scopes(struct go_lines *lines, uint32_t last)
{
	struct go_call call;
	while (lines->call_scopes.count <= last &&
	       go_function_call(&lines->function, (uint32_t)lines->call_scopes.count, &call)) {
		const struct go_row *rows = lines->rows.items;
		const struct go_row *site =
			&rows[count_keys_up_to(rows, lines->rows.count, sizeof(*rows),
					       call.site_offset) -
			      1];
		struct source_position position = position_of(lines, site);
		uint32_t parent = scope_of(lines, site);
		uint32_t callee = add_function(lines->draft, call.callee, call.start_line, NULL);
		uint32_t scope = parent ? draft_scope(lines->draft, callee, parent, &position) : 0;
		if (!array_push(&lines->call_scopes, scope)) {
			lines->draft->failed = true;
			return;
		}
	}
}

static void add_piece(struct go_lines *lines)
{
	const struct go_row *end = array_last(&lines->rows);
	uint64_t start = lines->function.elf_addr;
	uint32_t scope_without_calls = 0;

	lines->physical_scope = add_physical_scope(lines, NULL);
	lines->call_scopes.count = 0;
	draft_piece(lines->draft, start, start + end->offset, 0);
	for (const struct go_row *row = lines->rows.items; row < end; row++) {
		if (row->call != GO_NO_CALL)
			add_call_scopes(lines, row->call);
		uint32_t scope = scope_of(lines, row);
		if (!scope && !scope_without_calls)
			scope_without_calls = add_physical_scope(
				lines, "Go's record of an inlined call cannot be read");
		struct source_position position = position_of(lines, row);
		draft_row(lines->draft, start + row->offset, scope ? scope : scope_without_calls,
			  &position);
	}
}

void go_lines_add(const struct image *binary, struct line_draft *draft, struct part_writer *writer)
{
	struct go_table table;
	if (!open_table(binary, &table, writer))
		return;

	SCOPED(go_lines) lines = {.draft = draft};
	size_t damaged = 0;
	for (size_t i = 0; i < table.function_count && !draft->failed; i++) {
		if (!go_function_read(&table, i, &lines.function))
			damaged++;
		else if (!go_function_rows(&lines.function, &lines.rows))
			draft->failed = true;
		else if (lines.rows.count > 1)
			add_piece(&lines);
	}
	note_damage(writer, damaged);
}
