#include "perf/output/flame_tree.h"

struct flame_item {
	uint32_t name;
	uint32_t label;
	uint16_t kind; /* enum flame_kind */
	uint16_t is_inlined;
};

struct source_line {
	uint32_t file;
	uint32_t line;
};

/* A site is rendered as these, outermost first. */
struct rendered_frame {
	uint32_t item;
	uint32_t line; /* an index in the output's `lines` + 1; 0 for none */
};

static uint32_t label_item(struct output *output, uint32_t name)
{
	struct flame_item item = {.name = name, .label = name, .kind = FLAME_LABEL};
	return intern_record(&output->items, &item, sizeof(item));
}

void flame_tree_render(struct output *output, const struct site *site)
{
	static const uint16_t kinds[] = {FLAME_NATIVE, FLAME_KERNEL, FLAME_JIT, FLAME_LABEL};
	struct rendered_frame rendered = {0};
	for (uint32_t i = site->frame_count; i--;) {
		const struct site_frame *frame =
			&output->sites->frames.items[site->first_frame + i];
		struct flame_item item = {frame->function, frame->alias, kinds[site->kind],
					  i + 1 < site->frame_count};
		struct source_line line = {frame->file, frame->line};
		rendered.item = intern_record(&output->items, &item, sizeof(item));
		rendered.line =
			line.file ? intern_record(&output->lines, &line, sizeof(line)) + 1 : 0;
		buffer_append(&output->rendered, &rendered, sizeof(rendered));
	}
	if (site->frame_count)
		return;
	rendered.item = label_item(output, output_unnamed(output, site));
	buffer_append(&output->rendered, &rendered, sizeof(rendered));
}

static void weigh_line(struct output *output, uint32_t node, uint32_t line, uint64_t weight)
{
	uint64_t *sum = int_map_at(&output->line_weights, (uint64_t)node << 32 | line);
	output->tree.failed |= !sum;
	if (sum)
		*sum = add_saturating(*sum, weight);
}

int flame_tree_add(struct output *output, const struct perf_stack *stack,
		   UNUSED struct symd_error *err)
{
	uint64_t weight = output_weight(output, stack);
	uint32_t node = output_add_labels(output, stack, label_item);
	for (size_t i = stack->site_count; i--;) {
		struct bytes frames = output_rendering(output, stack->sites[i]);
		struct rendered_frame frame;
		for (size_t at = 0; at < frames.size; at += sizeof(frame)) {
			memcpy(&frame, frames.data + at, sizeof(frame));
			node = call_tree_child(&output->tree, node, frame.item);
			if (frame.line)
				weigh_line(output, node, frame.line, weight);
		}
	}
	call_tree_count(&output->tree, node, weight);
	return 0;
}

static const struct flame_item *item_at(const struct output *output, uint32_t index)
{
	return (const struct flame_item *)(const void *)output->items.data.data + index;
}

static const char *name_of(const void *context, uint32_t item)
{
	const struct output *output = context;
	return sites_string(output->sites, item_at(output, item)->name);
}

struct hottest_line {
	uint64_t weight;
	uint32_t line; /* as a rendered frame has it */
};

/* Fills one for each node. Of equal ones, that which was met first wins. */
static void find_hottest_lines(const struct int_map *weights, struct hottest_line *hottest)
{
	for (size_t i = 0; weights->slots && i < (size_t)1 << weights->bits; i++) {
		const struct int_map_slot *slot = &weights->slots[i];
		struct hottest_line *best = &hottest[slot->key >> 32];
		uint32_t line = (uint32_t)slot->key;
		if (slot->value > best->weight ||
		    (slot->value == best->weight && line < best->line))
			*best = (struct hottest_line){slot->value, line};
	}
}

static struct flame_frame frame_of(const struct output *output, const struct call_visit *visit,
				   uint32_t line_number)
{
	if (!visit->depth)
		return (struct flame_frame){
			.name = "all", .label = "all", .kind = FLAME_LABEL, .file = ""};

	const struct source_line *lines = (const void *)output->lines.data.data;
	struct source_line line = line_number ? lines[line_number - 1] : (struct source_line){0};
	const struct flame_item *item = item_at(output, visit->node->item);
	return (struct flame_frame){.name = visit->name,
				    .label = sites_string(output->sites, item->label),
				    .kind = item->kind,
				    .is_inlined = item->is_inlined,
				    .file = sites_string(output->sites, line.file),
				    .line = line.line};
}

int flame_tree_walk(struct output *output, call_walk *walk, struct flame_frame **ret,
		    struct symd_error *err)
{
	int r = output_walk(output, name_of, walk, err);
	if (r < 0)
		return r;
	AUTO_FREE struct hottest_line *hottest = calloc(walk->count + 1, sizeof(*hottest));
	AUTO_FREE struct flame_frame *frames = calloc(walk->count + 1, sizeof(*frames));
	if (!hottest || !frames || output->lines.data.failed)
		return fail_memory(err, "drawing a flame graph");

	find_hottest_lines(&output->line_weights, hottest);
	for (size_t i = 0; i < walk->count; i++) {
		const struct call_visit *visit = &walk->items[i];
		frames[i] = frame_of(output, visit,
				     hottest[visit->node - output->tree.nodes.items].line);
	}
	*ret = MOVE(frames);
	return 0;
}
