/* Folded stacks: a line for each path through a tree whose items are names. */
#include "base/text.h"
#include "perf/output/output.h"

static uint32_t item_of(UNUSED struct output *output, uint32_t name)
{
	return name;
}

static const char *name_of(const void *context, uint32_t item)
{
	const struct output *output = context;
	return sites_string(output->sites, item);
}

static void render_site(struct output *output, const struct site *site)
{
	for (uint32_t i = MAX(site->frame_count, 1); i--;) {
		uint32_t name =
			site->frame_count
				? output->sites->frames.items[site->first_frame + i].function
				: output_unnamed(output, site);
		buffer_append(&output->rendered, &name, sizeof(name));
	}
}

static int add(struct output *output, const struct perf_stack *stack, UNUSED struct symd_error *err)
{
	output_add_items(output, output_add_labels(output, stack, item_of), stack);
	return 0;
}

/* A semicolon separates frames, so one in a name, as Java has them, becomes a colon. */
static void append_folded_name(struct buffer *line, const char *name)
{
	size_t start = line->size;
	text_append_escaped(line, name);
	for (size_t i = start; i < line->size; i++)
		line->data[i] = line->data[i] == ';' ? ':' : line->data[i];
}

static int finish(struct output *output, struct symd_error *err)
{
	AUTO_FREE call_walk walk = {0};
	AUTO_ARRAY(size_t) lengths = {0}; /* of the line, at each depth */
	SCOPED(buffer) line = {0};
	struct buffer *out = &output->options->console->out;
	int r = output_walk(output, name_of, &walk, err);
	for (size_t i = 1; r == 0 && i < walk.count; i++) {
		const struct call_visit *visit = &walk.items[i];
		lengths.count = MIN(lengths.count, visit->depth - 1);
		line.size = lengths.count ? *array_last(&lengths) : 0;
		buffer_append_text(&line, lengths.count ? ";" : "");
		append_folded_name(&line, visit->name);
		if (line.failed || !array_push(&lengths, line.size))
			return fail_memory(err, "writing stacks");
		if (!visit->node->count)
			continue;
		buffer_append(out, line.data, line.size);
		buffer_append_char(out, ' ');
		text_append_decimal(out, visit->node->weight);
		buffer_append_char(out, '\n');
		r = console_drain(output->options->console, err);
	}
	return r;
}

const struct output_format folded_format = {
	.is_tree_of_names = true,
	.shows_weights = true,
	.render = render_site,
	.add = add,
	.finish = finish,
};
