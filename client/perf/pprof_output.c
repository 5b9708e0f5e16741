/* A pprof profile. In the tree, a stack's sites lie under its event and then its thread's name. */
#include "base/text.h"
#include "perf/output.h"
#include "pprof/pprof.h"

struct pprof_output {
	struct output *output;
	struct pprof_writer writer;
	struct buffer message;
	struct buffer inner;
};

static void pprof_output_clear(struct pprof_output *p)
{
	pprof_writer_clear(&p->writer);
	buffer_clear(&p->message);
	buffer_clear(&p->inner);
}

static int add(struct output *output, const struct perf_stack *stack, UNUSED struct symd_error *err)
{
	struct call_tree *tree = &output->tree;
	uint32_t node = call_tree_child(tree, CALL_TREE_ROOT, stack->record->sample.event);
	node = call_tree_child(tree, node, sites_intern(output->sites, stack->thread_name));
	for (size_t i = stack->site_count; i--;)
		node = call_tree_child(tree, node, stack->sites[i]);
	call_tree_count(tree, node, stack->record->sample.period);
	return 0;
}

static void write_sample_type(struct pprof_output *p, const char *type, const char *unit)
{
	pprof_put_number(&p->message, VALUE_TYPE_TYPE, pprof_string(&p->writer, type));
	pprof_put_number(&p->message, VALUE_TYPE_UNIT, pprof_string(&p->writer, unit));
	pprof_put_message(&p->writer.out, PROFILE_SAMPLE_TYPE, &p->message);
}

/* The node under which an event's stacks lie; 0 if it has none. */
static uint64_t event_node(const struct pprof_output *p, uint32_t event)
{
	return int_map_get(&p->output->tree.children, call_tree_key(CALL_TREE_ROOT, event));
}

/* Each event that has samples gets two values. */
static void write_sample_types(struct pprof_output *p)
{
	const struct perf_facts *facts = p->output->facts;
	bool is_first = true;
	for (uint32_t i = 0; i < facts->events.count; i++) {
		if (!event_node(p, i))
			continue;
		const struct perf_event *event = &facts->events.items[i];
		bool is_clock = event->attr.type == PERF_TYPE_SOFTWARE &&
				event->attr.config <= PERF_COUNT_SW_TASK_CLOCK;
		buffer_printf(&p->inner, "%s_samples", event->name);
		write_sample_type(p, is_first ? "samples" : buffer_text(&p->inner), "count");
		write_sample_type(p, event->name, is_clock ? "nanoseconds" : "count");
		p->inner.size = 0;
		if (is_first)
			pprof_put_number(&p->writer.out, PROFILE_DEFAULT_SAMPLE_TYPE,
					 pprof_string(&p->writer, event->name));
		is_first = false;
	}
}

static void write_sample(struct pprof_output *p, const struct call_node *leaf)
{
	const struct call_node *nodes = p->output->tree.nodes.items, *thread = leaf;
	for (; nodes[thread->parent].parent != CALL_TREE_ROOT; thread = &nodes[thread->parent])
		pprof_put_varint(&p->inner, (uint64_t)thread->item + 1);
	pprof_put_message(&p->message, SAMPLE_LOCATION_IDS, &p->inner);

	for (uint32_t i = 0; i < p->output->facts->events.count; i++) {
		if (!event_node(p, i))
			continue;
		bool is_its = event_node(p, i) == thread->parent;
		pprof_put_varint(&p->inner, is_its ? leaf->count : 0);
		pprof_put_varint(&p->inner, is_its ? MIN(leaf->weight, INT64_MAX) : 0);
	}
	pprof_put_message(&p->message, SAMPLE_VALUES, &p->inner);

	if (thread->item) {
		pprof_put_number(&p->inner, LABEL_KEY, pprof_string(&p->writer, "thread"));
		pprof_put_number(
			&p->inner, LABEL_STRING,
			pprof_string(&p->writer, sites_string(p->output->sites, thread->item)));
		pprof_put_message(&p->message, SAMPLE_LABEL, &p->inner);
	}
	pprof_put_message(&p->writer.out, PROFILE_SAMPLE, &p->message);
}

/* Its id is its binary's number. A binary that was mapped at many addresses gets the first. */
static void write_mapping(struct pprof_output *p, const struct binary_use *use)
{
	const struct symd_binary *binary = use->mapping.context;
	struct bytes id = bytes_of(binary->build_id, binary->build_id_size);
	if (binary->module && id.size)
		id.data = symd_module_build_id(binary->module, &id.size);
	text_append_hex(&p->inner, id);

	pprof_put_number(&p->message, MAPPING_ID, binary->number);
	pprof_put_number(&p->message, MAPPING_START, use->mapping.start);
	pprof_put_number(&p->message, MAPPING_LIMIT, use->mapping.end);
	pprof_put_number(&p->message, MAPPING_FILE_OFFSET, use->mapping.file_offset);
	pprof_put_number(&p->message, MAPPING_FILE, pprof_string(&p->writer, binary->path));
	pprof_put_number(&p->message, MAPPING_BUILD_ID,
			 pprof_string(&p->writer, buffer_text(&p->inner)));
	p->inner.size = 0;
	/* Also where it has no names, lest pprof take them from a file that we have refused. */
	pprof_put_symbolized(&p->message, use->has_lines);
	pprof_put_message(&p->writer.out, PROFILE_MAPPING, &p->message);
}

static void write_location(struct pprof_output *p, size_t position)
{
	const struct sites *sites = p->output->sites;
	const struct site *site = &sites->all.items[position];
	uint64_t address = site->address - !!site->flags;
	pprof_put_number(&p->message, LOCATION_ID, position + 1);
	if (site->binary) {
		const struct symd_mapping *mapping =
			&sites->uses.items[site->binary->number].mapping;
		address += mapping->start - mapping->file_offset;
		pprof_put_number(&p->message, LOCATION_MAPPING_ID, site->binary->number);
	}
	pprof_put_number(&p->message, LOCATION_ADDRESS, address);

	for (uint32_t i = 0; i < site->frame_count; i++) {
		const struct site_frame *frame = &sites->frames.items[site->first_frame + i];
		struct symd_frame line = {.function = sites_string(sites, frame->function),
					  .file = sites_string(sites, frame->file),
					  .line = frame->line,
					  .column = frame->column,
					  .start_line = frame->start_line};
		pprof_put_line(&p->writer, &p->message, &line, NULL);
	}
	pprof_put_message(&p->writer.out, PROFILE_LOCATION, &p->message);
}

static int finish(struct output *output, struct symd_error *err)
{
	const struct sites *sites = output->sites;
	SCOPED(pprof_output) p = {.output = output};
	if (output->tree.failed || sites->strings.data.failed)
		return fail_memory(err, "writing a profile");

	write_sample_types(&p);
	ARRAY_FOREACH(node, &output->tree.nodes)
		if (node->count)
			write_sample(&p, node);
	ARRAY_FOREACH(use, &sites->uses)
		if (use->site_count)
			write_mapping(&p, use);
	for (size_t i = 0; i < sites->all.count; i++)
		write_location(&p, i);
	pprof_put_number(&p.writer.out, PROFILE_DURATION_NS, output->last_ns - output->first_ns);
	return pprof_finish(&p.writer, &output->options->console->out, err);
}

const struct output_format pprof_format = {.add = add, .finish = finish};
