/* The lines of backtrace_symbols() and backtrace_symbols_fd(), which hold return addresses:
 *
 *   ./app(work+0x1a) [0x55d0c0de124a]    from an exported symbol
 *   ./app(+0x124a)[0x55d0c0de124a]       an ELF address
 *   ./app() [0x40124a]  ./app[0x40124a]  a program at a fixed address
 *
 * The line stays as it is, and the frames follow it. */
#include <ctype.h>

#include "cli/filter/filter.h"
#include "cli/print.h"
#include "cli/queries.h"

#define PAGE_OFFSET_MASK 0xfff

struct trace_line {
	struct bytes path;
	struct bytes symbol;
	uint64_t offset; /* from the symbol, or from the module's base */
	uint64_t runtime_addr;
};

static struct bytes between(const char *start, const char *end)
{
	return bytes_of(start, (size_t)(end - start));
}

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

static bool parse_line(struct line line, struct trace_line *trace)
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

	const char *path = end;
	while (path > line.start && !isspace((unsigned char)path[-1]))
		path--;
	trace->path = between(path, end);
	/* Without parentheses, "array[0x10]" would pass for a frame. */
	return trace->path.size && (has_parentheses || memchr(path, '/', trace->path.size));
}

/* Loading keeps an address's place in its page. That picks among a symbol's versions, and shows
 * most files that have been rebuilt. Returns 1 if there is an address. */
static int resolve(struct filter *filter, const struct trace_line *trace,
		   struct symd_address *address, struct error *err)
{
	const struct symd_match *matches = &(struct symd_match){0};
	size_t count = 1;
	AUTO_FREE char *name =
		trace->symbol.size ? strndup((const char *)trace->symbol.data, trace->symbol.size)
				   : NULL;
	int r = name ? symd_find(address->module, &(const char *){name}, 1, filter->cli->result,
				 &matches, &count, api_error(err))
		     : 0;
	for (size_t i = 0; r == 0 && i < count; i++) {
		address->address = matches[i].elf_addr + trace->offset;
		r = !((address->address ^ trace->runtime_addr) & PAGE_OFFSET_MASK);
	}
	return r;
}

int expand_glibc_frame(struct filter *filter, struct line line, struct error *err)
{
	struct trace_line trace = {0};
	struct binary_name name;
	if (!parse_line(line, &trace) || !name_binary(filter, trace.path, (struct bytes){0}, &name))
		return 0;

	struct binary *binary;
	int r = binaries_open_current(&filter->binaries, &name, &binary, err);
	if (r < 0 || !binary->module)
		return r;
	struct symd_address address = {binary->module, 0, SYMD_RETURN_ADDRESS};
	const struct symd_answer *answer;
	if ((r = resolve(filter, &trace, &address, err)) <= 0 ||
	    (r = symbolize_one(filter->cli, address, filter->flags, &answer, err)) < 0)
		return r;

	struct buffer *out = &filter->cli->out;
	copy_text(filter, line.start, line.end);
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		buffer_printf(out, "%s%s", i ? line.newline : "", i ? "    inlined in " : " ");
		print_frame(out, &answer->frames[i]);
	}
	return 1;
}
