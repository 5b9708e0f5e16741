/* Folded stacks and flame graphs: both are a tree of names, under one for the thread. */
#include "base/text.h"
#include "perf/output.h"

#define CUT_SHORT "[incomplete]"

/* Folded stacks have no colours, so a name is one item whatever its kind. */
static uint32_t item_of(const struct output *output, uint32_t name, enum flame_kind kind)
{
	return name << FLAME_KIND_BITS | (output->options->format == &svg_format ? kind : 0);
}

static const char *name_of(const void *sites, uint32_t item)
{
	return sites_string(sites, item >> FLAME_KIND_BITS);
}

/* A site's items, outermost first. One without a name goes by its module, as "[libc.so.6]". */
static void render_site(struct output *output, const struct site *site)
{
	static const enum flame_kind kinds[] = {FLAME_NATIVE, FLAME_KERNEL, FLAME_JIT, FLAME_LABEL};
	struct sites *sites = output->sites;
	for (uint32_t i = site->frame_count; i--;) {
		uint32_t item = item_of(output, sites->frames.items[site->first_frame + i].function,
					kinds[site->kind]);
		buffer_append(&output->rendered, &item, sizeof(item));
	}
	if (site->frame_count)
		return;

	SCOPED(buffer) name = {0};
	const char *module = basename(sites_string(sites, site->module_name));
	buffer_printf(&name, *module == '[' ? "%s" : "[%s]", module);
	uint32_t item = item_of(output, sites_intern(sites, buffer_text(&name)), FLAME_LABEL);
	buffer_append(&output->rendered, &item, sizeof(item));
}

static uint32_t add_label(struct output *output, uint32_t node, const char *label)
{
	return call_tree_child(&output->tree, node,
			       item_of(output, sites_intern(output->sites, label), FLAME_LABEL));
}

static int add(struct output *output, const struct perf_stack *stack, UNUSED struct symd_error *err)
{
	const char *unnamed = stack->record->tid ? "[unknown]" : "swapper";
	uint32_t node = add_label(output, CALL_TREE_ROOT,
				  *stack->thread_name ? stack->thread_name : unnamed);
	if (stack_is_cut_short(stack))
		node = add_label(output, node, CUT_SHORT);
	for (size_t i = stack->site_count; i--;) {
		struct bytes items = output_rendering(output, stack->sites[i]);
		for (size_t at = 0; at < items.size; at += sizeof(uint32_t))
			node = call_tree_child(&output->tree, node, load_u32(items.data + at));
	}
	call_tree_count(&output->tree, node,
			output->options->weighs_periods ? stack->record->sample.period : 1);
	return 0;
}

static int walk_tree(struct output *output, call_walk *walk, struct symd_error *err)
{
	const struct buffer *strings = &output->sites->strings.data;
	if (strings->failed || strings->size > UINT32_MAX >> FLAME_KIND_BITS ||
	    !call_tree_walk(&output->tree, name_of, output->sites, walk))
		return fail_memory(err, "sorting stacks");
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

static int finish_folded(struct output *output, struct symd_error *err)
{
	AUTO_FREE call_walk walk = {0};
	AUTO_ARRAY(size_t) lengths = {0}; /* of the line, at each depth */
	SCOPED(buffer) line = {0};
	struct buffer *out = &output->options->console->out;
	int r = walk_tree(output, &walk, err);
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

static int finish_svg(struct output *output, struct symd_error *err)
{
	AUTO_FREE call_walk walk = {0};
	int r = walk_tree(output, &walk, err);
	if (r == 0)
		flame_graph_write(&walk, output->options);
	return r;
}

const struct output_format folded_format = {
	.has_one_event = true, .render = render_site, .add = add, .finish = finish_folded};
const struct output_format svg_format = {
	.has_one_event = true, .render = render_site, .add = add, .finish = finish_svg};
