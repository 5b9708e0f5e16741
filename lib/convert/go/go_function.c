/* One function of a Go table: its name, its frame, its source positions and its inlined calls. */
#include "base/cursor.h"
#include "convert/go/go_table.h"

/* runtime/funcdata.h */
enum {
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3,
};

static struct cursor cursor_at(const struct go_table *table, struct bytes bytes, uint64_t offset)
{
	return cursor_from(bytes, offset, table->big_endian);
}

/* Entry `index` of a list of `count` words, over all of which the cursor steps. */
static uint32_t pick_word(struct cursor *c, uint32_t count, uint32_t index, uint32_t otherwise)
{
	struct cursor list = cursor_slice(c, (uint64_t)count * 4);
	cursor_skip(&list, index * 4);
	return index < count ? cursor_u32(&list) : otherwise;
}

/* The names lie end to end, so a good offset follows a NUL. */
static const char *name_at(const struct go_table *table, uint32_t offset)
{
	const char *name = bytes_string_at(table->names, offset);
	return name && *name && (offset == 0 || name[-1] == '\0') ? name : NULL;
}

bool go_function_read(const struct go_table *table, size_t index, struct go_function *ret)
{
	struct cursor directory = cursor_at(table, table->functions, (uint64_t)index * 8);
	uint32_t entry = cursor_u32(&directory);
	struct cursor c = cursor_at(table, table->functions, cursor_u32(&directory));
	uint32_t next_entry = cursor_u32(&directory);
	if (directory.overrun || next_entry < entry || cursor_u32(&c) != entry ||
	    table->text_addr > UINT64_MAX - next_entry)
		return false;

	*ret = (struct go_function){
		.table = table,
		.name = name_at(table, cursor_u32(&c)),
		.elf_addr = table->text_addr + entry,
		.room = next_entry - entry,
	};
	cursor_skip(&c, 8); /* args, deferreturn */
	ret->frame_program = cursor_u32(&c);
	ret->file_program = cursor_u32(&c);
	ret->line_program = cursor_u32(&c);
	uint32_t program_count = cursor_u32(&c);
	ret->first_file = cursor_u32(&c);
	ret->start_line = table->has_start_lines ? cursor_u32(&c) : 0;
	cursor_skip(&c, 1); /* funcID */
	ret->flags = cursor_u8(&c);
	cursor_skip(&c, 1);
	uint8_t extra_count = cursor_u8(&c);
	ret->call_program = pick_word(&c, program_count, PCDATA_INLINE_INDEX, 0);
	ret->calls = pick_word(&c, extra_count, FUNCDATA_INLINE_TREE, UINT32_MAX);
	return ret->name && !c.overrun;
}

/* A program is pairs of varints: a change of the value, and for how many instructions it holds. */
struct program {
	struct cursor c;
	uint8_t instruction_size;
	uint32_t value; /* UINT32_MAX for none */
	uint64_t until; /* the offset in the function where the value ends; 0 before the first */
};

static struct program program_at(const struct go_table *table, uint32_t offset)
{
	struct cursor c = cursor_at(table, table->programs, offset ? offset : UINT64_MAX);
	return (struct program){c, table->instruction_size, UINT32_MAX, 0};
}

/* Runs it as far as `offset`. Once it has ended, it has no value for ever. */
static void program_advance(struct program *program, uint64_t offset)
{
	while (program->until <= offset) {
		uint32_t change = (uint32_t)cursor_uleb(&program->c);
		uint32_t length = (uint32_t)cursor_uleb(&program->c);
		if ((change == 0 && program->until > 0) || length == 0 || program->c.overrun) {
			program->value = UINT32_MAX;
			program->until = UINT64_MAX;
			return;
		}
		program->value += change & 1 ? ~(change >> 1) : change >> 1;
		program->until += (uint64_t)length * program->instruction_size;
	}
}

uint32_t go_function_size(const struct go_function *function)
{
	struct program lines = program_at(function->table, function->line_program);
	uint64_t size = 0;
	while (size < function->room) {
		program_advance(&lines, size);
		if (lines.until == UINT64_MAX)
			break;
		size = lines.until;
	}
	return (uint32_t)MIN(size, function->room);
}

bool go_function_frame_sizes(const struct go_function *function, go_frame_size_array *sizes)
{
	struct program frame = program_at(function->table, function->frame_program);
	uint64_t offset = 0;

	sizes->count = 0;
	while (offset < function->room) {
		program_advance(&frame, offset);
		if (frame.until == UINT64_MAX)
			break;
		if (!array_push(sizes, (struct go_frame_size){offset, (int32_t)frame.value}))
			return false;
		offset = frame.until;
	}
	return array_push(sizes, (struct go_frame_size){MIN(offset, function->room), 0});
}

static const char *path_of(const struct go_function *function, uint32_t file)
{
	const struct go_table *table = function->table;
	struct cursor c =
		cursor_at(table, table->unit_files, ((uint64_t)function->first_file + file) * 4);
	uint32_t offset = cursor_u32(&c);
	return c.overrun ? NULL : bytes_string_at(table->paths, offset);
}

bool go_function_rows(const struct go_function *function, go_row_array *rows)
{
	struct program files = program_at(function->table, function->file_program);
	struct program lines = program_at(function->table, function->line_program);
	struct program calls = program_at(function->table, function->call_program);
	uint64_t offset = 0;

	rows->count = 0;
	while (offset < function->room) {
		program_advance(&files, offset);
		program_advance(&lines, offset);
		program_advance(&calls, offset);
		if (lines.until == UINT64_MAX)
			break;

		uint32_t line = lines.value > INT32_MAX ? 0 : lines.value;
		if (!array_push(rows, (struct go_row){offset, path_of(function, files.value), line,
						      calls.value}))
			return false;
		offset = MIN(lines.until, MIN(files.until, calls.until));
	}
	return array_push(rows, (struct go_row){MIN(offset, function->room), NULL, 0, GO_NO_CALL});
}

bool go_function_call(const struct go_function *function, uint32_t call, struct go_call *ret)
{
	const struct go_table *table = function->table;
	/* What comes before the name is, in Go 1.18, the parent, file and line; the site's row has
	 * those too. */
	uint64_t record_size = table->has_start_lines ? 16 : 20;
	uint64_t name_position = table->has_start_lines ? 4 : 12;
	struct cursor c = cursor_at(table, table->extras,
				    function->calls + call * record_size + name_position);

	ret->callee = name_at(table, cursor_u32(&c));
	ret->site_offset = cursor_u32(&c);
	ret->start_line = table->has_start_lines ? cursor_u32(&c) : 0;
	return function->calls != UINT32_MAX && !c.overrun && ret->callee &&
	       ret->site_offset < function->room;
}
