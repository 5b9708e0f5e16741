/* A pprof profile. In the tree, a stack's sites lie under its event and then its thread. */
#include "base/text.h"
#include "perf/output/output.h"
#include "pprof/pprof.h"

struct pprof_thread {
	uint32_t name;
	uint32_t pid;
	uint32_t tid;
};

/* The kernel itself, one of its modules, or its BPF programs. */
struct kernel_mapping {
	uint32_t name;
	struct symd_range range;
};

struct pprof_output {
	struct output *output;
	struct pprof_writer writer;
	struct buffer message;
	struct buffer inner;
	ARRAY(struct kernel_mapping) kernel_mappings;
	struct int_map kernel_positions; /* a name + 1 to a position + 1 */
};

static void pprof_output_clear(struct pprof_output *p)
{
	pprof_writer_clear(&p->writer);
	buffer_clear(&p->message);
	buffer_clear(&p->inner);
	free(p->kernel_mappings.items);
	int_map_clear(&p->kernel_positions);
}

static int add(struct output *output, const struct perf_stack *stack, UNUSED struct symd_error *err)
{
	struct call_tree *tree = &output->tree;
	const struct perf_record *record = stack->record;
	struct pprof_thread thread = {sites_intern(output->sites, stack->thread_name), record->pid,
				      record->tid};
	uint32_t node = call_tree_child(tree, CALL_TREE_ROOT,
					output->selection->leaders.items[record->sample.event]);
	node = call_tree_child(tree, node, intern_record(&output->items, &thread, sizeof(thread)));
	for (size_t i = stack->site_count; i--;)
		node = call_tree_child(tree, node, stack->sites[i]);
	call_tree_count(tree, node, record->sample.period);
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

/* An event that stands for all kinds of core goes by the name that they share. */
static void append_event_name(const struct output *output, uint32_t index, struct buffer *out)
{
	const struct perf_event *event = &output->facts->events.items[index];
	const char *shared = perf_event_shared_name(event);
	for (size_t i = index + 1; shared && i < output->selection->leaders.count; i++)
		if (output->selection->leaders.items[i] == index) {
			buffer_append(out, shared, strcspn(shared, "/"));
			return;
		}
	buffer_append_text(out, output->options->off_cpu ? "offcpu-time" : event->name);
}

/* Each event that has samples gets two values. */
static void write_sample_types(struct pprof_output *p)
{
	const struct perf_facts *facts = p->output->facts;
	SCOPED(buffer) name = {0};
	bool is_first = true;
	for (uint32_t i = 0; i < facts->events.count; i++) {
		if (!event_node(p, i))
			continue;
		bool is_time = perf_event_is_clock(&facts->events.items[i]) ||
			       output_is_off_cpu(p->output, i);
		append_event_name(p->output, i, &name);
		buffer_printf(&p->inner, "%s_samples", buffer_text(&name));
		write_sample_type(p, is_first ? "samples" : buffer_text(&p->inner), "count");
		write_sample_type(p, buffer_text(&name), is_time ? "nanoseconds" : "count");
		if (is_first)
			pprof_put_number(&p->writer.out, PROFILE_DEFAULT_SAMPLE_TYPE,
					 pprof_string(&p->writer, buffer_text(&name)));
		p->inner.size = name.size = 0;
		is_first = false;
	}
}

static void put_label(struct pprof_output *p, const char *key, unsigned field, uint64_t value)
{
	if (!value)
		return;
	pprof_put_number(&p->inner, LABEL_KEY, pprof_string(&p->writer, key));
	pprof_put_number(&p->inner, field, value);
	pprof_put_message(&p->message, SAMPLE_LABEL, &p->inner);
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

	const struct pprof_thread *threads = (const void *)p->output->items.data.data;
	const struct pprof_thread *own = &threads[thread->item];
	put_label(p, "thread", LABEL_STRING,
		  pprof_string(&p->writer, sites_string(p->output->sites, own->name)));
	put_label(p, "pid", LABEL_NUMBER, own->pid);
	put_label(p, "tid", LABEL_NUMBER, own->tid);
	pprof_put_message(&p->writer.out, PROFILE_SAMPLE, &p->message);
}

/* `p->inner` has its build id, in hex. */
static void finish_mapping(struct pprof_output *p, const char *path, bool has_lines)
{
	pprof_put_number(&p->message, MAPPING_FILE, pprof_string(&p->writer, path));
	pprof_put_number(&p->message, MAPPING_BUILD_ID,
			 pprof_string(&p->writer, buffer_text(&p->inner)));
	p->inner.size = 0;
	/* Also where it has no names, lest pprof take them from a file that we have refused. */
	pprof_put_symbolized(&p->message, has_lines);
	pprof_put_message(&p->writer.out, PROFILE_MAPPING, &p->message);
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
	finish_mapping(p, binary->path, use->has_lines);
}

/* Their ids follow those of the binaries. Each spans the addresses that were met in it. */
static uint64_t kernel_mapping_id(struct pprof_output *p, uint32_t name, uint64_t address)
{
	uint64_t *position = int_map_at(&p->kernel_positions, (uint64_t)name + 1);
	struct kernel_mapping first = {name, {address, address}};
	if (!position || (!*position && !array_push(&p->kernel_mappings, first))) {
		p->writer.out.failed = true;
		return 0;
	}
	if (!*position)
		*position = p->kernel_mappings.count;
	struct symd_range *range = &p->kernel_mappings.items[*position - 1].range;
	range->start = MIN(range->start, address);
	range->end = MAX(range->end, add_saturating(address, 1));
	return p->output->sites->uses.count + *position;
}

static void write_kernel_mapping(struct pprof_output *p, size_t position)
{
	const struct sites *sites = p->output->sites;
	const struct kernel_mapping *mapping = &p->kernel_mappings.items[position];
	const char *name = sites_string(sites, mapping->name);
	struct symd_range range = mapping->range;
	bool is_image = strcmp(name, PERF_KERNEL_NAME) == 0;
	if (is_image && sites->kernel_range.end) {
		range.start = MIN(range.start, sites->kernel_range.start);
		range.end = MAX(range.end, sites->kernel_range.end);
		text_append_hex(&p->inner, bytes_of(sites->kernel_options.build_id,
						    sites->kernel_options.build_id_size));
	}

	pprof_put_number(&p->message, MAPPING_ID, sites->uses.count + position + 1);
	pprof_put_number(&p->message, MAPPING_START, range.start);
	pprof_put_number(&p->message, MAPPING_LIMIT, range.end);
	finish_mapping(p, name, is_image && sites->kernel && sites->kernel->vmlinux);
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
	} else if (site->kind == SITE_KERNEL) {
		pprof_put_number(&p->message, LOCATION_MAPPING_ID,
				 kernel_mapping_id(p, site->module_name, address));
	}
	pprof_put_number(&p->message, LOCATION_ADDRESS, address);

	for (uint32_t i = 0; i < site->frame_count; i++) {
		const struct site_frame *frame = &sites->frames.items[site->first_frame + i];
		struct symd_frame line = {.function = sites_string(sites, frame->function),
					  .file = sites_string(sites, frame->file),
					  .line = frame->line,
					  .column = frame->column,
					  .start_line = frame->start_line};
		pprof_put_line(&p->writer, &p->message, &line,
			       site->kind == SITE_JIT ? NULL : sites_string(sites, frame->alias));
	}
	pprof_put_message(&p->writer.out, PROFILE_LOCATION, &p->message);
}

static int finish(struct output *output, struct symd_error *err)
{
	const struct sites *sites = output->sites;
	SCOPED(pprof_output) p = {.output = output};
	if (output->tree.failed || output->items.data.failed || sites->strings.data.failed)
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
	for (size_t i = 0; i < p.kernel_mappings.count; i++)
		write_kernel_mapping(&p, i);
	pprof_put_number(&p.writer.out, PROFILE_DURATION_NS, output->last_ns - output->first_ns);
	return pprof_finish(&p.writer, &output->options->console->out, err);
}

const struct output_format pprof_format = {
	.alias = ALIAS_LINKAGE_NAME, .add = add, .finish = finish};
