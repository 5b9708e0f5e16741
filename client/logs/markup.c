/* LLVM's symbolizer markup: elements such as {{{bt:0:0x55d0c0de124a}}} anywhere in a line. Those
 * that describe the process stay in the log, and so does any that has no answer. */
#include <elf.h>
#include <inttypes.h>

#include "base/text.h"
#include "logs/expand.h"
#include "render/print.h"

#define MAX_FIELDS 7
#define MAX_MODULES_SEARCHED 256

struct markup_element {
	struct log_line line;
	struct bytes fields[MAX_FIELDS]; /* the tag first; those that it lacks are empty */
};

static bool field_is(const struct markup_element *element, size_t i, const char *text)
{
	return bytes_equal(element->fields[i], bytes_of(text, strlen(text)));
}

static bool field_number(const struct markup_element *element, size_t i, uint64_t *ret)
{
	const char *at = (const char *)element->fields[i].data;
	const char *end = at + element->fields[i].size;
	return take_number(&at, end, ret) && at == end;
}

/* Each of these returns 1 if it has written something in the element's place. */

static int on_reset(struct filter *filter, UNUSED const struct markup_element *element)
{
	symd_space_free(MOVE(filter->space));
	arena_reset(&filter->module_memory);
	int_map_clear(&filter->module_positions);
	filter->modules.count = filter->new_mappings.count = 0;
	return 0;
}

/* module:ID:NAME:elf:BUILD_ID */
static int on_module(struct filter *filter, const struct markup_element *element)
{
	uint64_t id;
	struct symd_mapped_file file;
	if (!field_number(element, 1, &id) || !field_is(element, 3, "elf") ||
	    !name_file(filter, element->fields[2], element->fields[4], &file))
		return 0;

	struct arena *arena = &filter->module_memory;
	file.path = arena_string(arena, file.path, strlen(file.path));
	file.build_id = arena_string(arena, file.build_id, file.build_id_size);
	struct symd_mapped_file *kept = arena_calloc(arena, 1, sizeof(*kept));
	uint64_t *position = int_map_at(&filter->module_positions, add_saturating(id, 1));
	if (!file.path || !file.build_id || !kept || !position ||
	    !array_push(&filter->modules, kept))
		return fail_memory(filter->err, "reading markup");
	*kept = file;
	*position = filter->modules.count;
	return 0;
}

/* mmap:START:SIZE:load:MODULE_ID:FLAGS:ELF_ADDRESS */
static int on_mmap(struct filter *filter, const struct markup_element *element)
{
	struct symd_mapping mapping = {0};
	uint64_t size, id;
	if (!field_number(element, 1, &mapping.start) || !field_number(element, 2, &size) ||
	    !field_is(element, 3, "load") || !field_number(element, 4, &id) ||
	    !field_number(element, 6, &mapping.file_offset))
		return 0;
	mapping.end = add_saturating(mapping.start, size);
	uint64_t position = int_map_get(&filter->module_positions, add_saturating(id, 1));
	if (!position || mapping.start == mapping.end)
		return 0;
	mapping.context = filter->modules.items[position - 1];
	return array_push(&filter->new_mappings, mapping)
		       ? 0
		       : fail_memory(filter->err, "reading markup");
}

/* Nothing is unwound in the space, so any machine will do. */
static int update_space(struct filter *filter)
{
	if (filter->new_mappings.count == 0)
		return 0;
	int r = filter_connect(filter);
	if (r == 0 && !filter->space)
		r = symd_space_new(filter->symd, EM_X86_64, &filter->space, filter->err);
	for (size_t i = 0; r == 0 && i < filter->new_mappings.count; i++)
		r = symd_space_map(filter->space, &filter->new_mappings.items[i], filter->err);
	filter->new_mappings.count = 0;
	return r;
}

struct markup_answer {
	uint64_t runtime_addr;
	struct symd_address address;
	const struct symd_binary *binary;
	const struct symd_answer *answer;
};

/* Returns 1 if something is known of the address in field `i`. */
static int look_up(struct filter *filter, const struct markup_element *element, size_t i,
		   uint32_t flags, struct markup_answer *ret)
{
	*ret = (struct markup_answer){.address = {.flags = flags}};
	if (!field_number(element, i, &ret->runtime_addr))
		return 0;
	int r = update_space(filter);
	if (r < 0)
		return r;
	const struct symd_mapping *mapping =
		filter->space ? symd_space_find(filter->space, ret->runtime_addr) : NULL;
	if (!mapping)
		return leave_frame(filter, LACKS_MAPPING);

	r = filter_locate(filter, mapping->context, &ret->binary);
	if (r < 0 || !ret->binary->module)
		return r < 0 ? r : leave_frame(filter, LACKS_FILE);
	ret->address.module = ret->binary->module;
	ret->address.address = ret->runtime_addr - mapping->start + mapping->file_offset;
	if ((r = check_base(filter, ret->address, ret->runtime_addr)) <= 0)
		return r;
	r = filter_symbolize(filter, ret->address, filter->options->symbolize_flags, &ret->answer);
	return r < 0 ? r : count_answer(filter, ret->answer);
}

/* bt:NUMBER:ADDRESS[:ra|pc]. As LLVM prints it: inlined frames are "#3.1", "#3.2" before "#3". */
static int on_backtrace(struct filter *filter, const struct markup_element *element)
{
	uint64_t number, back = !field_is(element, 3, "pc");
	struct markup_answer found;
	int r = field_number(element, 1, &number)
			? look_up(filter, element, 2, back ? SYMD_RETURN_ADDRESS : 0, &found)
			: 0;
	struct buffer *out = filter->out;
	for (uint32_t i = 0; r > 0 && i < found.answer->frame_count; i++) {
		buffer_printf(out, "%s%*s#%" PRIu64, i ? element->line.newline : "",
			      4 - (number > 9) - (number > 99), "", number);
		buffer_printf(out, i + 1 < found.answer->frame_count ? ".%-2u" : "   ", i + 1);
		buffer_printf(out, " 0x%016" PRIx64 " ", found.runtime_addr - back);
		text_append_escaped(out, frame_function(found.answer, i));
		buffer_append_text(out, found.answer->frames[i].file ? " " : "");
		print_position(out, &found.answer->frames[i]);
		buffer_append_text(out, " (");
		text_append_escaped(out, found.binary->path);
		buffer_printf(out, "+0x%" PRIx64 ")", found.address.address - back);
	}
	return r;
}

/* pc:ADDRESS[:ra|pc] */
static int on_pc(struct filter *filter, const struct markup_element *element)
{
	struct markup_answer found;
	int r = look_up(filter, element, 1, field_is(element, 2, "ra") ? SYMD_RETURN_ADDRESS : 0,
			&found);
	if (r <= 0 || !found.answer->frame_count)
		return MIN(r, 0);

	struct buffer *out = filter->out;
	const struct symd_frame *frame = found.answer->frames;
	text_append_escaped(out, frame_function(found.answer, found.answer->frame_count - 1));
	if (frame->file) {
		buffer_append_char(out, '[');
		text_append_escaped(out, frame->file);
		buffer_printf(out, ":%u]", frame->line);
	}
	return 1;
}

/* data:ADDRESS */
static int on_data(struct filter *filter, const struct markup_element *element)
{
	struct markup_answer found;
	int r = look_up(filter, element, 1, SYMD_DATA, &found);
	if (r > 0)
		text_append_escaped(filter->out, found.answer->symbol_name);
	return r;
}

static int print_symbol_of(struct filter *filter, const struct symd_mapped_file *file,
			   const char *name)
{
	const struct symd_match *matches;
	const struct symd_answer *answer;
	size_t count = 0;
	const struct symd_binary *binary;
	int r = filter_locate(filter, file, &binary);
	if (r == 0 && binary->module)
		r = symd_find(binary->module, &name, 1, filter->result, &matches, &count,
			      filter->err);
	if (r < 0 || count == 0)
		return r;

	/* An alias may be another function altogether, folded by the linker. */
	struct symd_address address = {binary->module, matches->elf_addr, SYMD_DATA};
	if ((r = filter_symbolize(filter, address, 0, &answer)) < 0 || !answer->symbol_name ||
	    strcmp(answer->symbol_name, name) != 0 ||
	    (r = filter_symbolize(filter, address, filter->options->symbolize_flags, &answer)) < 0)
		return r;
	text_append_escaped(filter->out, answer->symbol_name);
	return 1;
}

/* symbol:NAME. A demangler can be made to hang, so a log's text never meets one: the name is
 * demangled only if the index of one of the first modules has it. */
static int on_symbol(struct filter *filter, const struct markup_element *element)
{
	AUTO_FREE char *name =
		strndup((const char *)element->fields[1].data, element->fields[1].size);
	int r = name ? 0 : fail_memory(filter->err, "reading markup");
	for (size_t i = 0; r == 0 && i < MIN(filter->modules.count, MAX_MODULES_SEARCHED); i++)
		r = print_symbol_of(filter, filter->modules.items[i], name);
	if (r == 0)
		buffer_append_text(filter->out, name);
	return r < 0 ? r : 1;
}

static int expand_element(struct filter *filter, struct log_line line, const char *start,
			  const char *end)
{
	static const struct {
		const char *tag;
		int (*expand)(struct filter *, const struct markup_element *);
	} tags[] = {
		{"reset", on_reset},   {"module", on_module}, {"mmap", on_mmap},
		{"bt", on_backtrace},  {"pc", on_pc},         {"data", on_data},
		{"symbol", on_symbol},
	};
	struct markup_element element = {.line = line};
	for (size_t i = 0; i < MAX_FIELDS; i++) {
		const char *colon = find_text(start, end, ":");
		element.fields[i] = between(start, colon ? colon : end);
		start = colon ? colon + 1 : end;
	}
	for (size_t i = 0; i < COUNT_OF(tags); i++)
		if (field_is(&element, 0, tags[i].tag))
			return tags[i].expand(filter, &element);
	return 0;
}

int expand_markup(struct filter *filter, struct log_line line)
{
	const char *at = line.start, *open, *close;
	while ((open = find_text(at, line.end, "{{{")) &&
	       (close = find_text(open + 3, line.end, "}}}"))) {
		copy_text(filter, at, open);
		at = close + 3;
		int r = expand_element(filter, line, open + 3, close);
		if (r < 0)
			return r;
		if (r == 0)
			copy_text(filter, open, at);
	}
	if (at == line.start)
		return 0;
	copy_text(filter, at, line.end);
	return 1;
}
