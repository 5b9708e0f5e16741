#include "logs/expand.h"

#include <inttypes.h>

#include "base/line_reader.h"
#include "base/text.h"
#include "render/print.h"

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
	filter->failure =
		options->connect(options->context, &filter->symd, &filter->locator, filter->err);
	return filter->failure;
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

/* ---- Frames with and without an answer ---- */

int leave_frame(struct filter *filter, enum frame_lack lack)
{
	filter->frame_count++;
	filter->left_counts[lack]++;
	return 0;
}

int check_base(struct filter *filter, struct symd_address address, uint64_t runtime_addr)
{
	const struct symd_segment *segments;
	size_t count;
	if (address.address != runtime_addr)
		return 1;
	int r = symd_list_segments(address.module, filter->result, &segments, &count, filter->err);
	if (r < 0)
		return r;
	bool counts_from_base = count == 1 && !segments->elf_addr && !segments->file_size;
	return counts_from_base ? leave_frame(filter, LACKS_FILE) : 1;
}

bool count_answer(struct filter *filter, const struct symd_answer *answer)
{
	static const enum frame_lack lacks[STATUS_COUNT] = {
		[SYMD_OK] = LACKS_SYMBOL,
		[SYMD_NO_SYMBOL] = LACKS_SYMBOL,
		[SYMD_OUTSIDE_MODULE] = LACKS_ITS_BUILD,
		[SYMD_UNKNOWN_MODULE] = LACKS_FILE,
		[SYMD_NEEDS_FILE] = LACKS_FILE,
		[SYMD_PENDING] = LACKS_INDEX,
		[SYMD_FAILED] = LACKS_INDEX,
	};
	bool is_answered = answer->frame_count || answer->symbol_name;
	if (is_answered)
		filter->frame_count++;
	else
		leave_frame(filter, lacks[MIN(answer->status, SYMD_FAILED)]);
	return is_answered;
}

int annotate_frame(struct filter *filter, struct log_line line, struct symd_address address)
{
	const struct symd_answer *answer;
	int r = filter_symbolize(filter, address, filter->options->symbolize_flags, &answer);
	if (r < 0 || !count_answer(filter, answer))
		return r;

	struct buffer *out = filter->out;
	copy_text(filter, line.start, line.end);
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		buffer_printf(out, "%s%s", i ? line.newline : "", i ? "    inlined in " : " ");
		print_frame(out, &answer->frames[i]);
	}
	return 1;
}

static void warn_of_frames_left(struct filter *filter)
{
	static const char *const words[LACK_COUNT] = {
		[LACKS_FILE] = "without a file (give --binary or --debug-dir)",
		[LACKS_SYMBOL] = "without a symbol",
		[LACKS_INDEX] = "without an index",
		[LACKS_MAPS] = "without the process's mappings (give --maps or --pid)",
		[LACKS_MAPPING] = "in no mapped file",
		[LACKS_KERNEL] = "without the kernel's image (give --vmlinux or --debug-dir)",
		[LACKS_ITS_BUILD] = "of another build than the file",
		[LACKS_UNIQUE_NAME] = "with a name and size that several functions have",
	};
	SCOPED(buffer) text = {0};
	uint64_t total = 0;
	for (size_t i = 0; i < LACK_COUNT; i++) {
		uint64_t count = filter->left_counts[i];
		if (count)
			buffer_printf(&text, "%s%" PRIu64 " %s", total ? ", " : "", count,
				      words[i]);
		total += count;
	}
	if (total)
		console_warn(filter->options->console, "left %" PRIu64 " of %" PRIu64 " frames: %s",
			     total, filter->frame_count, buffer_text(&text));
}

/* ---- Lines ---- */

#define NO_BREAK_SPACE "\u00a0"

static const struct expander {
	int (*expand)(struct filter *, struct log_line);
	size_t max_line_size;
} expanders[] = {
	{expand_json, SIZE_MAX},
	{expand_markup, SIZE_MAX},
	{expand_offset_frame, MAX_FRAME_LINE_SIZE},
	{expand_kernel_frame, MAX_FRAME_LINE_SIZE},
	{expand_runtime_frame, MAX_FRAME_LINE_SIZE},
	{expand_sanitizer_frame, SIZE_MAX},
	{expand_glibc_frame, SIZE_MAX},
};

static struct log_line split_ending(struct bytes raw)
{
	const char *start = (const char *)raw.data, *end = start + raw.size;
	struct log_line line = {start, end - (end[-1] == '\n'), "\n"};
	if (line.end > start && line.end[-1] == '\r')
		line = (struct log_line){start, line.end - 1, line.end < end ? "\r\n" : "\r"};
	return line;
}

/* A web page turns spaces into unbreakable ones. JSON is looked at a string at a time. */
static struct log_line with_plain_spaces(struct log_line line, struct buffer *copy)
{
	const char *at = line.start;
	if (!find_text(at, line.end, NO_BREAK_SPACE) || find_text(at, line.end, "\""))
		return line;
	for (const char *piece = at; skip_past(&at, line.end, NO_BREAK_SPACE); piece = at) {
		buffer_append(copy, piece, (size_t)(at - piece) - strlen(NO_BREAK_SPACE));
		buffer_append_char(copy, ' ');
	}
	buffer_append(copy, at, (size_t)(line.end - at));
	const char *text = buffer_text(copy);
	return copy->failed ? line : (struct log_line){text, text + copy->size, line.newline};
}

/* Up to the first that finds a frame, whether or not that gets an answer. */
static int try_expanders(struct filter *filter, struct log_line line, const struct expander *kind)
{
	uint64_t count_before = filter->frame_count;
	int r = 0;
	for (; kind < expanders + COUNT_OF(expanders); kind++)
		if (r == 0 && filter->frame_count == count_before &&
		    (size_t)(line.end - line.start) <= kind->max_line_size)
			r = kind->expand(filter, line);
	return r;
}

/* The log may be a crash's only trace, so after a failure the rest of it is copied as it is. A
 * module that lacks its index costs only its own frames. */
static int expand_line(struct filter *filter, struct bytes raw, const struct expander *first)
{
	struct log_line line = split_ending(raw);
	size_t size_before = filter->out->size;
	filter->line_number++;
	SCOPED(buffer) spaced = {0};
	int r = filter->failure;
	if (r == 0)
		r = try_expanders(filter, with_plain_spaces(line, &spaced), first);

	if (!filter->failure && (r == -ENOENT || r == -ENODATA))
		leave_frame(filter, LACKS_INDEX);
	else if (r < 0)
		filter->failure = r;
	if (r < 0)
		filter->out->size = size_before;
	copy_text(filter, r > 0 ? line.end : line.start, line.start + raw.size);
	return r > 0;
}

int expand_text_line(struct filter *filter, struct bytes raw)
{
	return expand_line(filter, raw, expanders + 1);
}

static void filter_clear(struct filter *filter)
{
	symd_result_free(filter->result);
	buffer_clear(&filter->text);
	int_map_clear(&filter->module_ids);
	interner_clear(&filter->id_texts);
	symd_space_free(filter->process);
	kernel_files_clear(&filter->kernel);
	arena_clear(&filter->module_memory);
	free(filter->modules.items);
	int_map_clear(&filter->module_positions);
	free(filter->new_mappings.items);
	symd_space_free(filter->space);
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
	filter.failure = filter_read_process(&filter);

	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input", .splits = true};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		for (struct bytes line; line_reader_next_raw(&reader, &line);)
			expand_line(&filter, line, expanders);
		if ((r = console_flush(options->console, err)) < 0)
			break;
	}
	warn_of_frames_left(&filter);
	return r < 0 ? r : filter.failure;
}
