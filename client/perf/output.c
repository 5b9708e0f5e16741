#include "perf/output.h"

#include <inttypes.h>
#include <signal.h>

#include "base/text.h"

DEFINE_OWNED(symd_locator, symd_locator_free);

static void output_clear(struct output *output)
{
	call_tree_clear(&output->tree);
	free(output->renderings.items);
	buffer_clear(&output->rendered);
}

/* ---- Events ---- */

/* perf adds this one to get the records of processes. */
static bool is_dummy(const struct perf_event *event)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

/* "cpu-clock" also names "cpu-clock:u" and "cpu-clock/freq=99/". */
static bool is_named(const struct perf_event *event, const char *name)
{
	return starts_with(event->name, name) && strchr(":/", event->name[strlen(name)]);
}

static bool wants_event(void *context, uint32_t index)
{
	const struct output *output = context;
	const struct perf_event *events = output->facts->events.items;
	if (output->options->event_name)
		return is_named(&events[index], output->options->event_name);
	for (uint32_t i = 0; output->options->format->has_one_event && i < index; i++)
		if (!is_dummy(&events[i]))
			return false;
	return true;
}

static int check_events(const struct replay *replay, struct output *output, struct symd_error *err)
{
	const struct perf_facts *facts = output->facts;
	SCOPED(buffer) others = {0};
	bool any_wanted = false;
	for (uint32_t i = 0; i < facts->events.count; i++) {
		any_wanted |= wants_event(output, i);
		if (!wants_event(output, i) && !is_dummy(&facts->events.items[i]))
			buffer_printf(&others, "%s%s", others.size ? ", " : "",
				      facts->events.items[i].name);
	}
	if (output->options->event_name && !any_wanted)
		return fail(err, ENOENT, "the recording has no event %s, only %s",
			    output->options->event_name, buffer_text(&others));
	if (!output->options->event_name && replay->unwanted_count)
		console_warn(output->options->console,
			     "%" PRIu64
			     " samples of other events are left out; --event chooses one of %s",
			     replay->unwanted_count, buffer_text(&others));
	return 0;
}

static int take_stack(void *context, const struct perf_stack *stack, struct symd_error *err)
{
	struct output *output = context;
	uint64_t time_ns = stack->record->time_ns;
	output->first_ns = output->first_ns ? MIN(output->first_ns, time_ns) : time_ns;
	output->last_ns = MAX(output->last_ns, time_ns);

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
		.sites = {.tasks = &replay.tasks, .needs_offsets = format->needs_offsets},
		.wants = wants_event,
		.take = take_stack,
		.context = &output,
	};
	output.sites = &replay.sites;

	if (!facts->size)
		outlast_one_interrupt();
	r = replay_run(&replay, err);
	if (r < 0 || (r = check_events(&replay, &output, err)) < 0 ||
	    (format->finish && (r = format->finish(&output, err)) < 0) ||
	    (r = console_flush(options->console, err)) < 0)
		return r;
	replay_summarize(&replay);
	return 0;
}
