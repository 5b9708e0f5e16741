#include "perf/output/output.h"

#include <inttypes.h>
#include <signal.h>

DEFINE_OWNED(symd_locator, symd_locator_free);

static void output_clear(struct output *output)
{
	call_tree_clear(&output->tree);
	interner_clear(&output->items);
	interner_clear(&output->lines);
	int_map_clear(&output->line_weights);
	free(output->renderings.items);
	buffer_clear(&output->rendered);
}

/* ---- Trees of names ---- */

uint32_t output_unnamed(struct output *output, const struct site *site)
{
	SCOPED(buffer) name = {0};
	const char *module = basename(sites_string(output->sites, site->module_name));
	if (site->function_start)
		buffer_printf(&name, "%s+%#" PRIx64, module, site->function_start);
	else
		buffer_printf(&name, *module == '[' ? "%s" : "[%s]", module);
	output->tree.failed |= name.failed;
	return sites_intern(output->sites, buffer_text(&name));
}

uint64_t output_weight(const struct output *output, const struct perf_stack *stack)
{
	return output->options->weight == WEIGH_SAMPLES ? 1 : stack->record->sample.period;
}

static uint32_t thread_label(struct output *output, const struct perf_stack *stack)
{
	const struct perf_record *record = stack->record;
	const char *unnamed = record->tid ? "[unknown]" : PERF_IDLE_NAME;
	const char *name = *stack->thread_name ? stack->thread_name : unnamed;
	if (!output->options->per_thread)
		return sites_intern(output->sites, name);

	SCOPED(buffer) label = {0};
	buffer_printf(&label, "%s-%d/%d", name, (int32_t)record->pid, (int32_t)record->tid);
	output->tree.failed |= label.failed;
	return sites_intern(output->sites, buffer_text(&label));
}

uint32_t output_add_labels(struct output *output, const struct perf_stack *stack,
			   uint32_t (*item_of)(struct output *output, uint32_t name))
{
	uint32_t node = call_tree_child(&output->tree, CALL_TREE_ROOT,
					item_of(output, thread_label(output, stack)));
	if (!stack_is_incomplete(stack))
		return node;
	return call_tree_child(&output->tree, node,
			       item_of(output, sites_intern(output->sites, "[incomplete]")));
}

void output_add_items(struct output *output, uint32_t node, const struct perf_stack *stack)
{
	for (size_t i = stack->site_count; i--;) {
		struct bytes items = output_rendering(output, stack->sites[i]);
		for (size_t at = 0; at < items.size; at += sizeof(uint32_t))
			node = call_tree_child(&output->tree, node, load_u32(items.data + at));
	}
	call_tree_count(&output->tree, node, output_weight(output, stack));
}

bool output_weighs_periods(const struct output *output)
{
	enum perf_weight weight = output->options->weight;
	return weight == WEIGH_AS_NEEDED ? output->periods_differ || output->is_off_cpu
					 : weight == WEIGH_PERIODS;
}

int output_walk(struct output *output, call_namer *name, call_walk *walk, struct symd_error *err)
{
	if (!output_weighs_periods(output))
		ARRAY_FOREACH(node, &output->tree.nodes)
			node->weight = node->count;
	if (output->sites->strings.data.failed || output->items.data.failed ||
	    !call_tree_walk(&output->tree, name, output, walk))
		return fail_memory(err, "sorting stacks");
	return 0;
}

/* ---- The replay ---- */

static void note_sample(struct output *output, const struct perf_record *record)
{
	const struct perf_sample *sample = &record->sample;
	if (output->stack_count++ == 0) {
		output->first_period = sample->period;
		output->is_off_cpu = output_is_off_cpu(output, sample->event);
	}
	output->periods_differ |= sample->period != output->first_period;

	if (record->time_ns >= PERF_NO_TIME)
		return;
	output->first_ns =
		output->first_ns ? MIN(output->first_ns, record->time_ns) : record->time_ns;
	output->last_ns = MAX(output->last_ns, record->time_ns);
}

static int take_stack(void *context, const struct perf_stack *stack, struct symd_error *err)
{
	struct output *output = context;
	note_sample(output, stack->record);

	const struct output_format *format = output->options->format;
	while (format->render && output->renderings.count < output->sites->all.count) {
		size_t start = output->rendered.size;
		format->render(output, &output->sites->all.items[output->renderings.count]);
		struct rendering rendering = {(uint32_t)start,
					      (uint32_t)(output->rendered.size - start)};
		if (output->rendered.failed || output->rendered.size > UINT32_MAX ||
		    !array_push(&output->renderings, rendering))
			return fail_memory(err, "writing stacks");
	}
	return format->add(output, stack, err);
}

static void on_interrupt(UNUSED int signal)
{
}

/* Ctrl+C is how a perf that writes to our pipe is ended, and its last samples come after that. */
static void outlast_one_interrupt(void)
{
	struct sigaction before,
		once = {.sa_handler = on_interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
	if (sigaction(SIGINT, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
		sigaction(SIGINT, &once, NULL);
}

static void ask_for_aliases(struct sites *sites, enum output_alias alias, uint32_t flags)
{
	const uint32_t demangling = SYMD_DEMANGLE | SYMD_SHORT_NAMES;
	sites->alias_flags =
		alias == ALIAS_SHORT_NAME ? flags | SYMD_SHORT_NAMES : flags & ~demangling;
	sites->needs_aliases =
		alias != ALIAS_NONE && flags & demangling && sites->alias_flags != flags;
}

static void summarize_weights(const struct output *output)
{
	const struct perf_options *options = output->options;
	if (options->quiet || !options->format->shows_weights ||
	    options->weight != WEIGH_AS_NEEDED || !output_weighs_periods(output))
		return;
	console_warn(options->console, "the numbers are %s; --weight samples counts samples",
		     output->is_off_cpu ? "nanoseconds off the CPU"
					: "sums of periods, since those differ");
}

int output_recording(struct perf_data *data, const struct perf_options *options,
		     struct symd_error *err)
{
	const struct output_format *format = options->format;
	const struct perf_facts *facts = perf_data_facts(data);
	struct symd_locator_options search = {
		.size = sizeof(search),
		.perf_cache_dir = options->build_id_dir,
		.parts = options->symbolize_flags & SYMD_NO_LINES ? 0 : SYMD_PART_LINES,
	};
	OWNED(symd_locator) locator = NULL;
	int r = symd_locator_new(options->symd, &search, &locator, err);
	if (r < 0)
		return r;

	SCOPED(output) output = {.options = options, .facts = facts};
	SCOPED(replay) replay = {
		.options = options,
		.data = data,
		.tasks = {.options = options, .facts = facts, .locator = locator},
		.sites = {.tasks = &replay.tasks,
			  .needs_offsets = format->needs_offsets,
			  .needs_function_starts = format->is_tree_of_names},
		.selection = {.options = options,
			      .facts = facts,
			      .takes_one_event = format->is_tree_of_names},
		.take = take_stack,
		.context = &output,
	};
	output.sites = &replay.sites;
	output.selection = &replay.selection;
	ask_for_aliases(&replay.sites, format->alias, options->symbolize_flags);

	if (!facts->size)
		outlast_one_interrupt();
	r = replay_run(&replay, err);
	if (r < 0 || (format->finish && (r = format->finish(&output, err)) < 0) ||
	    (r = console_flush(options->console, err)) < 0)
		return r;
	replay_summarize(&replay);
	summarize_weights(&output);
	return 0;
}
