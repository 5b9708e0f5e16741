#include <inttypes.h>
#include <strings.h>

#include "autofdo/formats/llvm_text.h"
#include "autofdo/locator.h"
#include "base/text.h"
#include "cli/autofdo/commands.h"
#include "cli/autofdo/files.h"

#define COUNT_WIDTH 12

struct view {
	struct buffer *out;
	const struct profile *profile;
	struct locator *locator; /* NULL without a binary */
};

/* The headers of C++'s standard library have no extension. */
static bool is_header(const char *path)
{
	static const char *const extensions[] = {".h",   ".hh",  ".hpp", ".hxx", ".h++",
						 ".inc", ".inl", ".ipp", ".tcc", ".def"};
	const char *extension = strrchr(basename(path), '.');
	for (size_t i = 0; extension && i < COUNT_OF(extensions); i++)
		if (strcasecmp(extension, extensions[i]) == 0)
			return true;
	return !extension;
}

static void print_declaration(struct buffer *out, struct source source)
{
	if (source.file) {
		buffer_append_text(out, "  ");
		text_append_escaped(out, source.file);
		buffer_printf(out, ":%" PRIu32 "%s", source.start_line,
			      is_header(source.file) ? " (header)" : "");
	}
	buffer_append_char(out, '\n');
}

/* An offset wraps around for a line before the declaration, and for line 0. */
static void print_place(struct buffer *out, struct location location, struct source source)
{
	buffer_append_char(out, '+');
	append_location(out, location);
	if (!source.file)
		return;

	int64_t line = (int64_t)source.start_line + (int16_t)location.offset;
	if (line < 0)
		line += UINT16_MAX + 1;
	if (line == 0) {
		buffer_append_text(out, " (no line)");
		return;
	}
	buffer_append_char(out, ' ');
	text_append_escaped(out, basename(source.file));
	buffer_printf(out, ":%" PRId64, line);
}

static void print_body(const struct view *view, const struct node *function, struct source source,
		       int depth)
{
	struct buffer *out = view->out;
	CHILDREN_FOREACH(child, function) {
		buffer_printf(out, "%*" PRIu64 "%*s", COUNT_WIDTH, child->count, 2 + 2 * depth, "");
		print_place(out, child->location, source);
		if (child->kind == NODE_LINE) {
			buffer_append_text(out, child->first_child ? "  calls" : "");
			append_targets(out, view->profile, child);
			buffer_append_char(out, '\n');
			continue;
		}

		const char *name = node_name(view->profile, child);
		struct source callee =
			view->locator ? locator_inlined(view->locator, name) : (struct source){0};
		buffer_append_text(out, "  inlines ");
		text_append_escaped(out, name);
		print_declaration(out, callee);
		print_body(view, child, callee, depth + 1);
	}
}

static int print_function(const struct view *view, const struct node *function, double total,
			  struct symd_error *err)
{
	struct locator *locator = view->locator;
	const char *name = node_name(view->profile, function);
	int r = locator ? locator_enter(locator, name, err) : 0;
	if (r < 0)
		return r;

	text_append_escaped(view->out, name);
	buffer_printf(view->out, "  total %" PRIu64 " (%.2f%%)  head %" PRIu64, function->count,
		      total > 0 ? 100 * (double)function->count / total : 0, function->head);
	if (locator && locator->symbol)
		buffer_printf(view->out, "  at 0x%" PRIx64, locator->symbol->elf_addr);
	else if (locator)
		buffer_append_text(view->out, "  (not in the binary)");

	struct source source = locator ? locator->own : (struct source){0};
	print_declaration(view->out, source);
	print_body(view, function, source, 0);
	return 0;
}

static int print_profile(struct cli *cli, const struct view *view, uint64_t limit,
			 struct symd_error *err)
{
	double total = profile_total(view->profile);
	CHILDREN_FOREACH(function, &view->profile->root) {
		if (limit-- == 0)
			break;
		int r = print_function(view, function, total, err);
		if (r < 0 || (r = cli_drain(cli, err)) < 0)
			return r;
	}
	return 0;
}

static int run(struct cli *cli, struct symd_error *err)
{
	const char *binary = NULL, *top = NULL;
	const struct cli_option options[] = {
		{"binary", "MODULE", "add addresses, files and lines from this", .text = &binary},
		{"top", "N", "print only the N hottest functions", .text = &top},
		{0},
	};
	cli_parse(cli, options);
	uint64_t limit = UINT64_MAX;
	if (top && !count_parse(top, strlen(top), &limit))
		cli_usage_error(cli, "--top takes a number, not '%s'", top);

	SCOPED(profile) profile = {0};
	SCOPED(locator) locator = {0};
	int r = profile_load(&profile, cli->args[0], err);
	if (r < 0 || (binary && (r = locator_open(&locator, cli, binary, err)) < 0))
		return r;
	profile_sort(&profile, HOTTEST_FIRST);
	if ((r = profile_check(&profile, err)) < 0)
		return r;
	return print_profile(cli, &(struct view){&cli->out, &profile, binary ? &locator : NULL},
			     limit, err);
}

const struct command autofdo_show_command = {
	.name = "show",
	.operands = "PROFILE",
	.details =
		"Prints a profile of either format, hottest first: each function, then its lines\n"
		"by count and its inlined calls by total. +2.1 is two lines after the\n"
		"declaration, with discriminator 1.\n",
	.examples = "  symctl autofdo show --binary ./app --top 10 app.prof\n",
	.min_operands = 1,
	.max_operands = 1,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_RPC,
	.run = run,
};
