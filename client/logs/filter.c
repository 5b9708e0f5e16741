#include "logs/filter.h"

#include <ctype.h>

#include "base/line_reader.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"

static void filter_clear(struct filter *filter)
{
	binaries_clear(&filter->binaries);
	buffer_clear(&filter->text);
	free(filter->modules.items);
	free(filter->mappings.items);
}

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

bool name_binary(struct filter *filter, struct bytes path, struct bytes hex_id,
		 struct binary_name *ret)
{
	struct buffer *text = &filter->text;
	AUTO_FREE char *hex = strndup(hex_id.size ? (const char *)hex_id.data : "", hex_id.size);
	text->size = 0;
	buffer_append_string(text, (const char *)path.data, path.size);
	if (!hex || (*hex && !text_parse_hex(hex, text)) || text->failed)
		return false;
	*ret = (struct binary_name){
		.path = (const char *)text->data,
		.build_id = bytes_of(text->data + path.size + 1, text->size - path.size - 1),
	};
	return true;
}

/* Returns 0 if it has left the line to the caller. */
static int expand_line(struct filter *filter, struct line line, struct symd_error *err)
{
	static int (*const expanders[])(struct filter *, struct line, struct symd_error *) = {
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
	struct line line = {start, end - (end[-1] == '\n'), "\n"};
	if (line.end > start && line.end[-1] == '\r')
		line = (struct line){start, line.end - 1, "\r\n"};

	struct buffer *out = &filter->cli->out;
	size_t size_before = out->size;
	struct symd_error problem;
	int r = filter->failure.code ? 0 : expand_line(filter, line, &problem);
	if (r < 0) {
		filter->failure = problem;
		out->size = size_before;
	}
	copy_text(filter, r > 0 ? line.end : start, end);
}

int filter_log(struct cli *cli, uint32_t flags, struct symd_error *err)
{
	SCOPED(filter) filter = {cli, flags, .binaries = {cli}};
	SCOPED(line_reader) reader = {STDIN_FILENO, "standard input", .splits = true};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		for (struct bytes line; line_reader_next_raw(&reader, &line);)
			copy_line(&filter, line);
		if ((r = cli_flush(cli, err)) < 0)
			break;
	}
	if (r == 0 && filter.failure.code)
		return fail(err, filter.failure.code, "%s", filter.failure.message);
	return r;
}

static int run(struct cli *cli, struct symd_error *err)
{
	bool mangled = false;
	const struct cli_option options[] = {
		{"no-demangle", NULL, "leave C++ and Rust names as they are linked",
		 .flag = &mangled},
		{0},
	};
	cli_parse(cli, options);
	return filter_log(cli, mangled ? 0 : SYMD_DEMANGLE, err);
}

const struct command filter_command = {
	.name = "filter",
	.summary = "expand the stack frames in a log",
	.details = "Copies standard input to standard output as it comes, and gives names and\n"
		   "source lines to the frames in it: those of sanitizer reports, of glibc's\n"
		   "backtrace_symbols() and of LLVM's symbolizer markup. All other bytes pass\n"
		   "through unchanged.\n",
	.examples = "  ASAN_OPTIONS=symbolize=0 ./app 2>&1 | symctl filter\n"
		    "  symctl filter --binary build/app < crash.log\n",
	.shared_options = TAKES_SEARCH_PATHS | TAKES_BINARIES | TAKES_TIMEOUT | TAKES_RPC,
	.run = run,
};
