#include "convert/go/go.h"

#include "convert/go/go_table.h"

uint32_t go_inputs(struct module_files *files)
{
	return go_table_expected(files_binary(files)) ? INPUT_GOPCLNTAB : 0;
}

static bool open_table(const struct convert_job *job, struct go_table *ret)
{
	struct symd_error err;
	if (!go_inputs(job->files))
		return false;
	int r = go_table_open(files_binary(job->files), ret, &err);
	if (r < 0)
		part_writer_damage(job->writer, SOURCE_MAIN, "%s", err.message);
	return r == 0;
}

static void note_damage(struct part_writer *writer, size_t count)
{
	if (count)
		part_writer_damage(writer, SOURCE_MAIN,
				   "Go's function table has %zu damaged entries", count);
}

bool go_symbols_add(const struct convert_job *job, struct symbol_list *list)
{
	struct go_table table;
	if (files_symtab(job->files) || !open_table(job, &table))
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
	note_damage(job->writer, damaged);
	return true;
}

struct go_lines {
	struct line_builder *builder;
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
		lines->last_path_number = line_builder_path(lines->builder, row->path);
	}
	return (struct source_position){.path = lines->last_path_number, .line = row->line};
}

/* The table does not say in which file a function is declared. */
static uint32_t add_function(struct line_builder *builder, const char *name, uint32_t start_line,
			     const char *problem)
{
	return line_builder_function(
		builder,
		&(struct source_function){.name = line_builder_string(builder, name),
					  .line = start_line,
					  .compiler = SYMD_COMPILER_GO,
					  .problem = line_builder_string(builder, problem)});
}

static uint32_t add_physical_scope(struct go_lines *lines, const char *problem)
{
	const struct go_function *function = &lines->function;
	return line_builder_scope(
		lines->builder,
		add_function(lines->builder, function->name, function->start_line, problem), 0,
		NULL);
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
		uint32_t callee = add_function(lines->builder, call.callee, call.start_line, NULL);
		uint32_t scope =
			parent ? line_builder_scope(lines->builder, callee, parent, &position) : 0;
		if (!array_push(&lines->call_scopes, scope)) {
			lines->builder->failed = true;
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
	line_builder_piece(lines->builder, start, start + end->offset, 0);
	for (const struct go_row *row = lines->rows.items; row < end; row++) {
		if (row->call != GO_NO_CALL)
			add_call_scopes(lines, row->call);
		uint32_t scope = scope_of(lines, row);
		if (!scope && !scope_without_calls)
			scope_without_calls = add_physical_scope(
				lines, "Go's record of an inlined call cannot be read");
		struct source_position position = position_of(lines, row);
		line_builder_row(lines->builder, start + row->offset,
				 scope ? scope : scope_without_calls, &position);
	}
}

int go_lines_add(const struct convert_job *job, struct line_builder *builders,
		 UNUSED unsigned builder_count, UNUSED struct symd_error *err)
{
	struct go_table table;
	job->writer->header.inputs |= go_inputs(job->files);
	if (!open_table(job, &table))
		return 0;

	struct line_builder *builder = &builders[0];
	SCOPED(go_lines) lines = {.builder = builder};
	size_t damaged = 0;
	for (size_t i = 0; i < table.function_count && !builder->failed; i++) {
		if (!go_function_read(&table, i, &lines.function))
			damaged++;
		else if (!go_function_rows(&lines.function, &lines.rows))
			builder->failed = true;
		else if (lines.rows.count > 1)
			add_piece(&lines);
	}
	note_damage(job->writer, damaged);
	return 0;
}
