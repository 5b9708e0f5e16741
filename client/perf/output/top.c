/* The hottest functions, or source lines, as a table. */
#include "base/text.h"
#include "perf/output/output.h"

/* An item of the tree. The last two are 0 unless it is by lines. */
struct top_key {
	uint32_t name;
	uint32_t file;
	uint32_t line;
};

struct top_row {
	const char *name;
	const char *file;
	uint32_t line;
	uint64_t self;
	uint64_t total;
	uint64_t counted_end; /* of the last visit that `total` has */
};

static void render_frame(struct output *output, const struct site_frame *frame)
{
	struct top_key key = {.name = frame->function};
	if (output->options->by_lines) {
		key.file = frame->file;
		key.line = frame->line;
	}
	uint32_t item = intern_record(&output->items, &key, sizeof(key));
	buffer_append(&output->rendered, &item, sizeof(item));
}

static void render_site(struct output *output, const struct site *site)
{
	for (uint32_t i = site->frame_count; i--;)
		render_frame(output, &output->sites->frames.items[site->first_frame + i]);
	if (!site->frame_count)
		render_frame(output,
			     &(struct site_frame){.function = output_unnamed(output, site)});
}

static int add(struct output *output, const struct perf_stack *stack, UNUSED struct symd_error *err)
{
	output_add_items(output, CALL_TREE_ROOT, stack);
	return 0;
}

static const struct top_key *key_of(const struct output *output, uint32_t item)
{
	return (const struct top_key *)(const void *)output->items.data.data + item;
}

static const char *name_of(const void *context, uint32_t item)
{
	const struct output *output = context;
	return sites_string(output->sites, key_of(output, item)->name);
}

/* A recursive call lies within the weight of its outermost one, and adds nothing to the total. */
static void add_visit(const struct output *output, const struct call_visit *visit,
		      struct top_row *row)
{
	const struct top_key *key = key_of(output, visit->node->item);
	row->name = visit->name;
	row->file = key->file ? sites_string(output->sites, key->file) : "??";
	row->line = key->line;
	row->self = add_saturating(row->self, visit->node->weight);
	if (visit->start < row->counted_end)
		return;
	row->total = add_saturating(row->total, visit->total);
	row->counted_end = add_saturating(visit->start, visit->total);
}

static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	if (a->self != b->self)
		return a->self > b->self ? -1 : 1;
	if (a->total != b->total)
		return a->total > b->total ? -1 : 1;
	if (!a->total)
		return 0;
	int order = strcmp(a->name, b->name);
	if (!order)
		order = strcmp(a->file, b->file);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

static void write_row(const struct output *output, const struct top_row *row, double whole)
{
	struct buffer *out = &output->options->console->out;
	buffer_printf(out, "%6.2f%% %6.2f%% ", 100 * (double)row->self / whole,
		      100 * (double)row->total / whole);
	text_append_escaped(out, row->name);
	if (output->options->by_lines) {
		buffer_append_char(out, ' ');
		text_append_escaped(out, row->file);
		buffer_printf(out, ":%u", row->line);
	}
	buffer_append_char(out, '\n');
}

static int finish(struct output *output, struct symd_error *err)
{
	AUTO_FREE call_walk walk = {0};
	size_t count = output->items.count;
	AUTO_FREE struct top_row *rows = calloc(count + 1, sizeof(*rows));
	int r = rows ? output_walk(output, name_of, &walk, err)
		     : fail_memory(err, "sorting functions");
	if (r < 0 || !walk.count)
		return r;

	for (const struct call_visit *visit = walk.items + 1; visit < walk.items + walk.count;
	     visit++)
		add_visit(output, visit, &rows[visit->node->item]);
	qsort(rows, count, sizeof(*rows), compare_rows);
	for (size_t i = 0; r == 0 && i < count && rows[i].total; i++) {
		write_row(output, &rows[i], (double)walk.items->total);
		r = console_drain(output->options->console, err);
	}
	return r;
}

const struct output_format top_format = {
	.is_tree_of_names = true, .render = render_site, .add = add, .finish = finish};
