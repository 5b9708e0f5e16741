/* A profile as text for people, hottest first. */
#include <inttypes.h>
#include <strings.h>

#include "autofdo/autofdo.h"
#include "autofdo/formats/llvm_text.h"
#include "autofdo/names.h"
#include "base/hash.h"
#include "base/text.h"
#include "render/print.h"

#define COUNT_WIDTH 12

/* ---- Where a binary has the functions that a profile names ---- */

struct source {
	const char *file; /* NULL if it is unknown */
	uint32_t start_line;
	uint32_t distance; /* from there to the nearest line of its code, which gave the file */
};

struct source_finder {
	struct symd_module *module;
	struct symd_result *row_result;

	/* The binary's functions, chained by the hash of their original names. */
	struct symd_result *symbol_result;
	const struct symd_symbol *symbols;
	struct int_map first_symbols; /* these two hold an index plus 1 */
	size_t *next_symbols;

	/* The function that was last entered, and those that are inlined into it. */
	const struct symd_symbol *symbol; /* NULL if the binary lacks it */
	struct source own;
	struct interner names;
	struct int_map positions; /* in `inlined` plus 1, by name */
	ARRAY(struct source) inlined;
};

#define fail_finder_memory(err) fail_memory(err, "looking for source files")

static uint64_t key_of(const char *name)
{
	return hash_bytes(name, original_of(name).length) | 1;
}

/* `finder` starts as zero. Clear it even after a failure. */
static int source_finder_open(struct source_finder *finder, struct symd_module *module,
			      struct symd_error *err)
{
	finder->module = module;
	finder->symbol_result = symd_result_new();
	finder->row_result = symd_result_new();
	if (!finder->symbol_result || !finder->row_result)
		return fail_finder_memory(err);

	size_t count;
	int r = symd_list_symbols(finder->module, &(struct symd_range){0, UINT64_MAX}, 1, 0,
				  finder->symbol_result, &finder->symbols, &count, err);
	if (r < 0)
		return r;

	if (!(finder->next_symbols = calloc(count + 1, sizeof(*finder->next_symbols))))
		return fail_finder_memory(err);
	for (size_t i = count; i--;) {
		if (!(finder->symbols[i].flags & SYMD_SYMBOL_FUNCTION))
			continue;
		uint64_t *first =
			int_map_at(&finder->first_symbols, key_of(finder->symbols[i].name));
		if (!first)
			return fail_finder_memory(err);
		finder->next_symbols[i] = *first;
		*first = i + 1;
	}
	return 0;
}

static void source_finder_clear(struct source_finder *finder)
{
	symd_result_free(finder->symbol_result);
	symd_result_free(finder->row_result);
	int_map_clear(&finder->first_symbols);
	free(finder->next_symbols);
	interner_clear(&finder->names);
	int_map_clear(&finder->positions);
	free(finder->inlined.items);
}

/* A function's code can lie in files that it includes, but not just after its declaration. */
static void learn(struct source *source, const struct symd_frame *frame)
{
	uint32_t distance = frame->line - frame->start_line;
	if (frame->file && (!source->file || distance < source->distance))
		*source = (struct source){frame->file, frame->start_line, distance};
}

static bool learn_inlined(struct source_finder *finder, const struct symd_frame *frame)
{
	if (!frame->function)
		return true;

	uint32_t name =
		intern_string(&finder->names, frame->function, original_of(frame->function).length);
	uint64_t *position = int_map_at(&finder->positions, (uint64_t)name + 1);
	if (!position || finder->names.data.failed ||
	    (!*position && !array_push(&finder->inlined, (struct source){0})))
		return false;
	if (!*position)
		*position = finder->inlined.count;
	learn(&finder->inlined.items[*position - 1], frame);
	return true;
}

static bool learn_answer(struct source_finder *finder, const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		if (i + 1 == answer->frame_count)
			learn(&finder->own, &answer->frames[i]);
		else if (!learn_inlined(finder, &answer->frames[i]))
			return false;
	}
	return true;
}

/* The original itself is the best; code that was moved away from it, the worst. */
static int rank_of(const struct symd_symbol *symbol)
{
	struct original original = original_of(symbol->name);
	if (original.traits & CLONE_IS_BLOCKS)
		return 0;
	return symbol->name[original.length] ? 1 : 2;
}

static bool find_code(struct source_finder *finder, const char *function, range_array *code)
{
	for (size_t next = int_map_get(&finder->first_symbols, key_of(function)); next;
	     next = finder->next_symbols[next - 1]) {
		const struct symd_symbol *symbol = &finder->symbols[next - 1];
		if (!have_one_original(symbol->name, function))
			continue;
		if (!finder->symbol || rank_of(symbol) > rank_of(finder->symbol))
			finder->symbol = symbol;
		struct symd_range range = {symbol->elf_addr,
					   add_saturating(symbol->elf_addr, symbol->size)};
		if (!array_push(code, range))
			return false;
	}
	return true;
}

/* Looks up a function, with its clones. This ends what was known of the one before. */
static int source_finder_enter(struct source_finder *finder, const char *function,
			       struct symd_error *err)
{
	finder->symbol = NULL;
	finder->own = (struct source){0};
	finder->inlined.count = 0;
	interner_clear(&finder->names);
	int_map_clear(&finder->positions);

	AUTO_FREE range_array code = {0};
	if (!find_code(finder, function, &code))
		return fail_finder_memory(err);

	struct symd_rows rows;
	int r = symd_list_rows(finder->module, code.items, code.count, 0, finder->row_result, &rows,
			       err);
	for (size_t i = 0; r == 0 && i < rows.count; i++)
		if (!learn_answer(finder, &rows.answers[i]))
			return fail_finder_memory(err);
	return r;
}

static struct source source_finder_inlined(struct source_finder *finder, const char *function)
{
	uint32_t name = intern_string(&finder->names, function, original_of(function).length);
	uint64_t position = int_map_get(&finder->positions, (uint64_t)name + 1);
	return position ? finder->inlined.items[position - 1] : (struct source){0};
}

/* ---- Printing ---- */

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
