#include "perf/selection.h"

#include <inttypes.h>

#define SWITCH_REMEDY "record with -e context-switches -c 1 --switch-events -g, or with --off-cpu"

void selection_clear(struct selection *selection)
{
	free(selection->leaders.items);
	interner_clear(&selection->shared_names);
	int_map_clear(&selection->shared_leaders);
}

static bool are_siblings(const struct perf_event *a, const struct perf_event *b)
{
	const char *first = perf_event_shared_name(a), *second = perf_event_shared_name(b);
	return a == b || (first && second && strcmp(first, second) == 0);
}

static bool wants_event(const struct selection *selection, uint32_t index, uint32_t sleep_event)
{
	const struct perf_options *options = selection->options;
	const struct perf_event *events = selection->facts->events.items;
	if (options->off_cpu)
		return index == sleep_event;
	if (options->event_name)
		return perf_event_is_named(&events[index], options->event_name);
	return !selection->takes_one_event || index < selection->first_event ||
	       are_siblings(&events[index], &events[selection->first_event]);
}

/* False when memory ran out. */
static bool add_wanted(struct selection *selection, uint32_t index)
{
	const char *shared = perf_event_shared_name(&selection->facts->events.items[index]);
	if (!shared)
		return array_push(&selection->leaders, index);

	uint64_t name = intern_string(&selection->shared_names, shared, strlen(shared));
	uint64_t *leader = int_map_at(&selection->shared_leaders, name + 1);
	if (!leader || selection->shared_names.data.failed)
		return false;
	if (!*leader)
		*leader = (uint64_t)index + 1;
	return array_push(&selection->leaders, (uint32_t)(*leader - 1));
}

/* A sleep is from a switch's sample to the record of the switch back, so all of both must be there.
 */
static int check_sleeps(const struct perf_facts *facts, uint32_t sleep_event,
			struct symd_error *err)
{
	if (sleep_event == PERF_NO_EVENT)
		return fail(err, ENODATA, "the recording has no off-CPU samples; " SWITCH_REMEDY);
	const struct perf_event *event = &facts->events.items[sleep_event];
	if (perf_event_is_off_cpu(event))
		return 0;
	if (event->attr.freq || event->attr.sample_period != 1)
		return fail(err, ENODATA, "only some switches were sampled; " SWITCH_REMEDY);
	ARRAY_FOREACH(other, &facts->events)
		if (other->attr.context_switch && event->attr.sample_type & PERF_SAMPLE_TIME)
			return 0;
	return fail(err, ENODATA, "the recording does not say when threads woke; " SWITCH_REMEDY);
}

/* A pipe tells of its events as it goes. */
static int choose_new_events(struct selection *selection, struct symd_error *err)
{
	const struct perf_facts *facts = selection->facts;
	bool off_cpu = selection->options->off_cpu;
	uint32_t sleep_event = off_cpu ? perf_find_sleep_event(facts) : PERF_NO_EVENT;
	int r = off_cpu ? check_sleeps(facts, sleep_event, err) : 0;
	for (uint32_t i = (uint32_t)selection->leaders.count; r == 0 && i < facts->events.count;
	     i++) {
		const struct perf_event *event = &facts->events.items[i];
		selection->first_event += selection->first_event == i && perf_event_is_dummy(event);
		bool is_wanted = wants_event(selection, i, sleep_event);
		if (is_wanted ? !add_wanted(selection, i)
			      : !array_push(&selection->leaders, PERF_NO_EVENT))
			return fail_memory(err, "choosing events");
		if (is_wanted && !perf_event_is_dummy(event))
			r = filter_check(&selection->options->filter, facts, event, err);
	}
	return r;
}

int selection_takes(struct selection *selection, const struct perf_record *sample,
		    const char *thread_name, struct symd_error *err)
{
	uint32_t event = sample->sample.event;
	int r = event < selection->leaders.count ? 0 : choose_new_events(selection, err);
	if (r < 0)
		return r;
	if (selection->leaders.items[event] == PERF_NO_EVENT) {
		selection->other_event_count++;
		return 0;
	}
	if (!*thread_name && !sample->tid)
		thread_name = PERF_IDLE_NAME;
	bool passes =
		filter_passes(&selection->options->filter, selection->facts, sample, thread_name);
	selection->filtered_count += !passes;
	return passes;
}

int selection_conclude(struct selection *selection, struct symd_error *err)
{
	const struct perf_options *options = selection->options;
	int r = choose_new_events(selection, err);
	if (r < 0)
		return r;

	SCOPED(buffer) others = {0};
	bool any_wanted = false;
	for (size_t i = 0; i < selection->leaders.count; i++) {
		const struct perf_event *event = &selection->facts->events.items[i];
		if (selection->leaders.items[i] != PERF_NO_EVENT)
			any_wanted = true;
		else if (!perf_event_is_dummy(event))
			buffer_printf(&others, "%s%s", others.size ? ", " : "", event->name);
	}
	if (options->event_name && !any_wanted)
		return fail(err, ENOENT, "the recording has no event %s, only %s",
			    options->event_name, buffer_text(&others));
	if (!options->event_name && !options->off_cpu && selection->other_event_count)
		console_warn(options->console,
			     "%" PRIu64
			     " samples of other events are left out; --event chooses one of %s",
			     selection->other_event_count, buffer_text(&others));
	return 0;
}
