#include "logs/expand.h"

#include <ctype.h>

#include "base/line_reader.h"
#include "base/text.h"

bool skip_text(const char **at, const char *end, const char *text)
{
	size_t length = strlen(text);
	bool found = (size_t)(end - *at) >= length && memcmp(*at, text, length) == 0;
	*at += found ? length : 0;
	return found;
}

bool take_number(const char **at, const char *end, uint64_t *ret)
{
	const char *digits = *at;
	bool is_hex = skip_text(&digits, end, "0x");
	const char *stop = digits;
	*ret = 0;
	for (; stop < end && (is_hex ? isxdigit : isdigit)((unsigned char)*stop); stop++)
		*ret = *ret * 10 + (uint64_t)(*stop - '0');

	size_t length = (size_t)(stop - digits);
	if (is_hex ? !text_parse_address(digits, length, ret) : length == 0 || length > 19)
		return false;
	*at = stop;
	return true;
}

bool name_file(struct filter *filter, struct bytes path, struct bytes hex_id,
	       struct symd_mapped_file *ret)
{
	struct buffer *text = &filter->text;
	AUTO_FREE char *hex = strndup(hex_id.size ? (const char *)hex_id.data : "", hex_id.size);
	text->size = 0;
	buffer_append_string(text, (const char *)path.data, path.size);
	if (!hex || (*hex && !text_parse_hex(hex, text)) || text->failed)
		return false;
	*ret = (struct symd_mapped_file){
		.size = sizeof(*ret),
		.path = (const char *)text->data,
		.build_id = text->data + path.size + 1,
		.build_id_size = text->size - path.size - 1,
	};
	return true;
}

int filter_connect(struct filter *filter)
{
	const struct filter_options *options = filter->options;
	if (filter->locator)
		return 0;
	return options->connect(options->context, &filter->symd, &filter->locator, filter->err);
}

int filter_locate(struct filter *filter, const struct symd_mapped_file *file,
		  const struct symd_binary **ret)
{
	int r = filter_connect(filter);
	if (r < 0 || (r = symd_locator_add(filter->locator, file, ret, filter->err)) < 0)
		return r;
	return symd_locator_find(filter->locator, *ret, SYMD_LOCATE_IF_CHANGED, filter->err);
}

int filter_symbolize(struct filter *filter, struct symd_address address, uint32_t flags,
		     const struct symd_answer **ret)
{
	return symd_symbolize(filter->symd, &address, 1, flags, filter->result, ret, filter->err);
}

static void filter_clear(struct filter *filter)
{
	symd_result_free(filter->result);
	buffer_clear(&filter->text);
	arena_clear(&filter->module_memory);
	free(filter->modules.items);
	int_map_clear(&filter->module_positions);
	free(filter->new_mappings.items);
	symd_space_free(filter->space);
}

/* The log may be a crash's only trace, so after a failure the rest of it is copied as it is. */
static void copy_line(struct filter *filter, struct bytes raw)
{
	const char *start = (const char *)raw.data, *end = start + raw.size;
	struct log_line line = {start, end - (end[-1] == '\n'), "\n"};
	if (line.end > start && line.end[-1] == '\r')
		line = (struct log_line){start, line.end - 1, line.end < end ? "\r\n" : "\r"};

	struct buffer *out = filter->out;
	size_t size_before = out->size;
	int r = filter->failure;
	if (r == 0)
		r = expand_markup(filter, line);
	if (r == 0)
		r = expand_sanitizer_frame(filter, line);
	if (r == 0)
		r = expand_glibc_frame(filter, line);
	if (r < 0) {
		filter->failure = r;
		out->size = size_before;
	}
	copy_text(filter, r > 0 ? line.end : start, end);
}

int filter_log(const struct filter_options *options, struct symd_error *err)
{
	SCOPED(filter) filter = {
		.out = &options->console->out,
		.options = options,
		.result = symd_result_new(),
		.err = err,
	};
	if (!filter.result)
		return fail_memory(err, "reading a log");

	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input", .splits = true};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		for (struct bytes line; line_reader_next_raw(&reader, &line);)
			copy_line(&filter, line);
		if ((r = console_flush(options->console, err)) < 0)
			break;
	}
	return r < 0 ? r : filter.failure;
}
