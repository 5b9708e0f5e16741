#include "autofdo/show.h"

#include <inttypes.h>
#include <strings.h>

#include "autofdo/formats/llvm_text.h"
#include "autofdo/sources.h"
#include "base/text.h"
#include "render/print.h"

#define COUNT_WIDTH 12

struct view {
	struct buffer *out;
	const struct profile *profile;
	struct source_finder *finder; /* NULL without a binary */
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
	if (source.file)
		print_line(out, "  %s:%" PRIu32 "%s", source.file, source.start_line,
			   is_header(source.file) ? " (header)" : "");
	else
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
		struct source callee = view->finder ? source_finder_inlined(view->finder, name)
						    : (struct source){0};
		buffer_append_text(out, "  inlines ");
		text_append_escaped(out, name);
		print_declaration(out, callee);
		print_body(view, child, callee, depth + 1);
	}
}

static int print_function(const struct view *view, const struct node *function, double total,
			  struct symd_error *err)
{
	struct source_finder *finder = view->finder;
	const char *name = node_name(view->profile, function);
	int r = finder ? source_finder_enter(finder, name, err) : 0;
	if (r < 0)
		return r;

	text_append_escaped(view->out, name);
	buffer_printf(view->out, "  total %" PRIu64 " (%.2f%%)  head %" PRIu64, function->count,
		      total > 0 ? 100 * (double)function->count / total : 0, function->head);
	if (finder && finder->symbol)
		buffer_printf(view->out, "  at 0x%" PRIx64, finder->symbol->elf_addr);
	else if (finder)
		buffer_append_text(view->out, "  (not in the binary)");

	struct source source = finder ? finder->own : (struct source){0};
	print_declaration(view->out, source);
	print_body(view, function, source, 0);
	return 0;
}

int profile_show(struct profile *profile, struct symd_module *module, uint64_t limit,
		 struct console *console, struct symd_error *err)
{
	SCOPED(source_finder) finder = {0};
	int r = module ? source_finder_open(&finder, module, err) : 0;
	if (r < 0)
		return r;
	profile_sort(profile, HOTTEST_FIRST);
	r = profile_check(profile, err);

	struct view view = {
		.out = &console->out, .profile = profile, .finder = module ? &finder : NULL};
	double total = profile_total(profile);
	const struct node *function = profile->root.first_child;
	for (uint64_t i = 0; r == 0 && function && i < limit; i++, function = function->next)
		if ((r = print_function(&view, function, total, err)) == 0)
			r = console_drain(console, err);
	return r;
}
