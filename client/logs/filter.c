#include "logs/filter.h"

#include "base/line_reader.h"
#include "logs/expand.h"

static void filter_clear(struct filter *filter)
{
	symd_result_free(filter->result);
	buffer_clear(&filter->text);
	arena_clear(&filter->module_names);
	free(filter->modules.items);
	free(filter->mappings.items);
}

/* Returns 0 if it has left the line to the caller. */
static int expand_line(struct filter *filter, struct log_line line, struct symd_error *err)
{
	static int (*const expanders[])(struct filter *, struct log_line, struct symd_error *) = {
		expand_markup,
		expand_sanitizer_frame,
		expand_glibc_frame,
	};
	int r = 0;
	for (size_t i = 0; r == 0 && i < COUNT_OF(expanders); i++)
		r = expanders[i](filter, line, err);
	return r;
}

/* The log may be a crash's only trace, so after a failure the rest of it is copied as it is. */
static void copy_line(struct filter *filter, struct bytes raw)
{
	const char *start = (const char *)raw.data, *end = start + raw.size;
	struct log_line line = {start, end - (end[-1] == '\n'), "\n"};
	if (line.end > start && line.end[-1] == '\r')
		line = (struct log_line){start, line.end - 1, "\r\n"};

	struct buffer *out = filter->out;
	size_t size_before = out->size;
	struct symd_error problem;
	int r = filter->failure.code ? 0 : expand_line(filter, line, &problem);
	if (r < 0) {
		filter->failure = problem;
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
	if (r == 0 && filter.failure.code)
		return fail(err, filter.failure.code, "%s", filter.failure.message);
	return r;
}
