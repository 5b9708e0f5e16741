/* The lines of backtrace_symbols() and backtrace_symbols_fd(), which hold return addresses:
 *
 *   ./app(work+0x1a) [0x55d0c0de124a]    from an exported symbol
 *   ./app(+0x124a)[0x55d0c0de124a]       an ELF address
 *   ./app() [0x40124a]  ./app[0x40124a]  a program at a fixed address
 *
 * The line stays as it is, and the frames follow it. */
#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "logs/expand.h"

#define PAGE_OFFSET_MASK 0xfff
#define MAX_PATH_TRIES 16

struct trace_line {
	struct bytes path;
	struct bytes symbol;
	uint64_t offset; /* from the symbol, or from the module's base */
	uint64_t runtime_addr;
};

/* Reads "(SYMBOL+0xOFFSET)" backwards from `end`, and returns where it starts; or NULL. */
static const char *parse_parentheses(const char *start, const char *end, struct trace_line *trace)
{
	const char *open = memrchr(start, '(', (size_t)(end - start));
	if (!open || open + 2 == end)
		return open;
	const char *plus = find_text(open, end, "+0x");
	const char *at = plus ? plus + 1 : end;
	if (!plus || !take_number(&at, end, &trace->offset) || at != end - 1)
		return NULL;
	trace->symbol = between(open + 1, plus);
	return open;
}

static bool is_file(const struct filter *filter, struct bytes path)
{
	const char *sysroot = filter->options->search->sysroot;
	char text[2 * PATH_MAX];
	snprintf(text, sizeof(text), "%s%.*s", sysroot && *path.data == '/' ? sysroot : "",
		 (int)path.size, path.data);
	struct stat st;
	return stat(text, &st) == 0 && S_ISREG(st.st_mode);
}

/* A logger's prefix may touch the path, and the path may hold spaces. So it is the longest text
 * before `end` that follows a separator and names a file; or else the last word. */
static struct bytes find_path(const struct filter *filter, const char *start, const char *end)
{
	skip_text(&start, end, "\ufeff");
	struct bytes word = {0}, file = {0};
	size_t tries = 0;
	for (const char *at = end; end - at < PATH_MAX && tries < MAX_PATH_TRIES; at--) {
		bool starts_word = at == start || isspace((unsigned char)at[-1]);
		if (starts_word && !word.data)
			word = between(at, end);
		if (at < end && (starts_word || strchr("\"':=]|>", at[-1]))) {
			tries++;
			file = is_file(filter, between(at, end)) ? between(at, end) : file;
		}
		if (at == start)
			break;
	}
	return file.size ? file : word;
}

static bool parse_line(const struct filter *filter, struct log_line line, struct trace_line *trace)
{
	const char *bracket = memrchr(line.start, '[', (size_t)(line.end - line.start));
	const char *at = bracket;
	if (!bracket || !find_text(bracket, MIN(bracket + 3, line.end), "[0x") ||
	    !skip_text(&at, line.end, "[") || !take_number(&at, line.end, &trace->runtime_addr) ||
	    !skip_text(&at, line.end, "]"))
		return false;

	trace->offset = trace->runtime_addr;
	const char *end =
		bracket - (bracket - line.start > 1 && bracket[-1] == ' ' && bracket[-2] == ')');
	bool has_parentheses = end > line.start && end[-1] == ')';
	if (has_parentheses && !(end = parse_parentheses(line.start, end, trace)))
		return false;

	trace->path = find_path(filter, line.start, end);
	/* Without parentheses, "array[0x10]" would pass for a frame. */
	return trace->path.size &&
	       (has_parentheses || memchr(trace->path.data, '/', trace->path.size));
}

/* Loading keeps an address's place in its page. That picks among a symbol's versions, and shows
 * most files that have been rebuilt. Returns 1 if there is an address. */
static int resolve(struct filter *filter, const struct trace_line *trace,
		   struct symd_address *address)
{
	const struct symd_match *matches = &(struct symd_match){0};
	size_t count = 1;
	AUTO_FREE char *name =
		trace->symbol.size ? strndup((const char *)trace->symbol.data, trace->symbol.size)
				   : NULL;
	int r = name ? symd_find(address->module, &(const char *){name}, 1, filter->result,
				 &matches, &count, filter->err)
		     : 0;
	for (size_t i = 0; r == 0 && i < count; i++) {
		address->address = matches[i].elf_addr + trace->offset;
		r = !((address->address ^ trace->runtime_addr) & PAGE_OFFSET_MASK);
	}
	return r;
}

int expand_glibc_frame(struct filter *filter, struct log_line line)
{
	struct trace_line trace = {0};
	struct symd_mapped_file name;
	if (!parse_line(filter, line, &trace) ||
	    !name_file(filter, trace.path, (struct bytes){0}, &name))
		return 0;

	const struct symd_binary *binary;
	int r = filter_locate(filter, &name, &binary);
	if (r < 0 || !binary->module)
		return r < 0 ? r : leave_frame(filter, LACKS_FILE);
	struct symd_address address = {.module = binary->module, .flags = SYMD_RETURN_ADDRESS};
	if ((r = resolve(filter, &trace, &address)) <= 0)
		return r < 0 ? r : leave_frame(filter, LACKS_ITS_BUILD);
	r = check_base(filter, address, trace.runtime_addr);
	return r <= 0 ? r : annotate_frame(filter, line, address);
}
