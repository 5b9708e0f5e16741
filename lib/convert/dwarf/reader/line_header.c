/* The header of a unit's line program, which also lists its source files (DWARF 5, 6.2.4). */
#include "convert/dwarf/reader/unit.h"

#include <dwarf.h>

bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c)
{
	struct source_file file = {.name = name, .directory = cursor_uleb(c)};
	cursor_uleb(c); /* its time */
	cursor_uleb(c); /* its size */
	return array_push(&header->files, file);
}

/* Before DWARF 5, directory 0 is the unit's and there is no file 0. */
static bool read_old_lists(struct line_header *header, struct cursor *c)
{
	bool ok = array_push(&header->directories, header->unit_directory) &&
		  array_push(&header->files, (struct source_file){0});
	for (const char *name; ok && *(name = cursor_string(c));)
		ok = array_push(&header->directories, name);
	for (const char *name; ok && *(name = cursor_string(c));)
		ok = line_header_add_file(header, name, c);
	return ok;
}

static struct source_file read_described(const struct unit *unit, const struct encoding *encoding,
					 struct cursor format, struct cursor *c)
{
	struct source_file file = {0};
	while (cursor_left(&format)) {
		uint64_t content = cursor_uleb(&format);
		struct value value = value_read(c, cursor_uleb(&format), encoding);
		if (content == DW_LNCT_path)
			file.name = unit_string(unit, value);
		else if (content == DW_LNCT_directory_index)
			file.directory = value.number;
	}
	return file;
}

/* In DWARF 5 each of the two lists starts by describing its fields. */
static bool read_described_list(struct unit *unit, const struct encoding *encoding, bool of_files,
				struct cursor *c)
{
	struct line_header *header = &unit->line_header;
	uint8_t field_count = cursor_u8(c);
	struct cursor format = *c;
	for (unsigned i = 0; i < 2U * field_count; i++)
		cursor_uleb(c);
	format.end = c->at;

	uint64_t count = cursor_uleb(c);
	if (count > cursor_left(c))
		cursor_fail(c);
	for (uint64_t i = 0; i < count && !c->overrun; i++) {
		struct source_file file = read_described(unit, encoding, format, c);
		if (!(of_files ? array_push(&header->files, file)
			       : array_push(&header->directories, file.name)))
			return false;
	}
	return true;
}

static int read_header(struct unit *unit, struct cursor *section, struct symd_error *err)
{
	struct line_header *header = &unit->line_header;
	struct encoding encoding = unit->encoding;
	struct cursor program = cursor_dwarf_record(section, &encoding.offset_size);
	encoding.version = cursor_u16(&program);
	if (!program.overrun && (encoding.version < 2 || encoding.version > 5))
		return fail(err, ENOTSUP, "its line program has version %u", encoding.version);

	cursor_skip(&program, encoding.version >= 5 ? 2 : 0); /* sizes of address and segment */
	struct cursor c = cursor_slice(&program, cursor_uint(&program, encoding.offset_size));
	header->instruction_size = cursor_u8(&c);
	cursor_skip(&c, encoding.version >= 4 ? 2 : 1); /* operations an instruction; is_stmt */
	header->line_base = (int8_t)cursor_u8(&c);
	header->line_range = cursor_u8(&c);
	header->opcode_base = cursor_u8(&c);
	header->operand_counts = cursor_bytes(&c, header->opcode_base - 1);

	bool ok = encoding.version < 5 ? read_old_lists(header, &c)
				       : read_described_list(unit, &encoding, false, &c) &&
						 read_described_list(unit, &encoding, true, &c);
	if (!ok)
		return fail_memory(err, "reading a line program");
	if (c.overrun || header->line_range == 0)
		return fail(err, EBADMSG, "the header of its line program is damaged or missing");
	header->program = program;
	return 0;
}

int line_header_read(struct unit *unit, struct symd_error *err)
{
	struct line_header *header = &unit->line_header;
	header->is_read = true;
	header->program = cursor_over((struct bytes){0}, false);
	header->unit_directory = unit_text(unit, &unit->root, AT_DIRECTORY);
	if (!entry_has(&unit->root, AT_LINE_PROGRAM))
		return 0;

	struct cursor section = cursor_from(unit->files.own->sections[DEBUG_LINE],
					    unit_number(unit, &unit->root, AT_LINE_PROGRAM),
					    unit->encoding.big_endian);
	int r = read_header(unit, &section, err);
	if (r < 0)
		header->files.count = 0;
	return r;
}

/* An absolute part replaces what came before it. */
static void append_part(struct buffer *path, const char *part)
{
	if (!part || !*part)
		return;
	if (part[0] == '/')
		path->size = 0;
	else if (path->size && path->data[path->size - 1] != '/')
		buffer_append_char(path, '/');
	buffer_append_text(path, part);
}

static uint32_t add_path(const struct line_header *header, const struct source_file *file,
			 struct line_builder *builder)
{
	SCOPED(buffer) path = {0};
	if (file->directory != 0)
		append_part(&path, header->unit_directory);
	if (file->directory < header->directories.count)
		append_part(&path, header->directories.items[file->directory]);
	append_part(&path, file->name);
	builder->failed |= path.failed;
	return line_builder_path(builder, buffer_text(&path));
}

uint32_t unit_path(struct unit *unit, uint64_t number, struct line_builder *builder)
{
	if (unit->skeleton)
		unit = unit->skeleton;
	struct line_header *header = &unit->line_header;
	if (UNLIKELY(!header->is_read))
		builder->failed |= line_header_read(unit, NULL) == -ENOMEM;
	if (number >= header->files.count)
		return 0;

	struct source_file *file = &header->files.items[number];
	if (UNLIKELY(!file->path) && file->name)
		file->path = add_path(header, file, builder);
	return file->path;
}
