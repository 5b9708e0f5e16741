/* LLVM's symbolizer markup: elements such as {{{bt:0:0x55d0c0de124a}}} anywhere in a line. Those
 * that describe the process stay in the log, and so does any that has no answer. */
#include <inttypes.h>

#include "base/text.h"
#include "logs/expand.h"
#include "render/print.h"

#define MAX_FIELDS 7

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
	arena_reset(&filter->module_names);
	filter->modules.count = filter->mappings.count = 0;
	return 0;
}

/* module:ID:NAME:elf:BUILD_ID */
static int on_module(struct filter *filter, const struct markup_element *element)
{
	struct markup_module module;
	struct symd_mapped_file *file = &module.file;
	if (!field_number(element, 1, &module.id) || !field_is(element, 3, "elf") ||
	    !name_file(filter, element->fields[2], element->fields[4], file))
		return 0;
	file->path = arena_string(&filter->module_names, file->path, strlen(file->path));
	file->build_id = arena_string(&filter->module_names, file->build_id, file->build_id_size);
	if (!file->path || !file->build_id || !array_push(&filter->modules, module))
		return fail_memory(filter->err, "reading markup");
	return 0;
}

/* mmap:START:SIZE:load:MODULE_ID:FLAGS:ELF_ADDRESS */
static int on_mmap(struct filter *filter, const struct markup_element *element)
{
	struct markup_mapping mapping = {0};
	uint64_t id;
	if (!field_number(element, 1, &mapping.start) || !field_number(element, 2, &mapping.size) ||
	    !field_is(element, 3, "load") || !field_number(element, 4, &id) ||
	    !field_number(element, 6, &mapping.elf_addr))
		return 0;
	for (mapping.module = filter->modules.count; mapping.module--;)
		if (filter->modules.items[mapping.module].id == id)
			return array_push(&filter->mappings, mapping)
				       ? 0
				       : fail_memory(filter->err, "reading markup");
	return 0;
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
	const struct markup_mapping *latest = NULL;
	ARRAY_FOREACH(mapping, &filter->mappings)
		if (ret->runtime_addr - mapping->start < mapping->size)
			latest = mapping;
	if (!latest)
		return 0;

	int r = filter_locate(filter, &filter->modules.items[latest->module].file, &ret->binary);
	if (r < 0 || !ret->binary->module)
		return r;
	ret->address.module = ret->binary->module;
	ret->address.address = ret->runtime_addr - latest->start + latest->elf_addr;
	r = filter_symbolize(filter, ret->address, filter->options->symbolize_flags, &ret->answer);
	return r < 0 ? r : ret->answer->frame_count || ret->answer->symbol_name;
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
 * demangled only if a module's index has it. */
static int on_symbol(struct filter *filter, const struct markup_element *element)
{
	AUTO_FREE char *name =
		strndup((const char *)element->fields[1].data, element->fields[1].size);
	int r = name ? 0 : fail_memory(filter->err, "reading markup");
	for (size_t i = 0; r == 0 && i < filter->modules.count; i++)
		r = print_symbol_of(filter, &filter->modules.items[i].file, name);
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
