#include "perf/reader/perf_events.h"

#include "base/text.h"

static bool is_software(const struct perf_event *event, uint64_t config)
{
	return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == config;
}

bool perf_event_is_dummy(const struct perf_event *event)
{
	return is_software(event, PERF_COUNT_SW_DUMMY);
}

bool perf_event_is_off_cpu(const struct perf_event *event)
{
	return is_software(event, PERF_COUNT_SW_BPF_OUTPUT) &&
	       perf_event_is_named(event, "offcpu-time");
}

bool perf_event_is_clock(const struct perf_event *event)
{
	return is_software(event, PERF_COUNT_SW_CPU_CLOCK) ||
	       is_software(event, PERF_COUNT_SW_TASK_CLOCK);
}

const char *perf_event_shared_name(const struct perf_event *event)
{
	static const char *const core_pmus[] = {"cpu_", "armv", "apple_"};
	const char *slash = strchr(event->name, '/');
	for (size_t i = 0; slash && i < COUNT_OF(core_pmus); i++)
		if (starts_with(event->name, core_pmus[i]))
			return slash + 1;
	return NULL;
}

static bool starts_with_name(const char *text, const char *name)
{
	return text && starts_with(text, name) && strchr(":/,", text[strlen(name)]);
}

bool perf_event_is_named(const struct perf_event *event, const char *name)
{
	return starts_with_name(event->name, name) ||
	       starts_with_name(perf_event_shared_name(event), name);
}

static bool is_switch(const struct perf_event *event)
{
	return is_software(event, PERF_COUNT_SW_CONTEXT_SWITCHES) ||
	       perf_event_is_named(event, "sched:sched_switch");
}

uint32_t perf_find_sleep_event(const struct perf_facts *facts)
{
	uint32_t found = PERF_NO_EVENT;
	for (uint32_t i = 0; i < facts->events.count; i++) {
		if (perf_event_is_off_cpu(&facts->events.items[i]))
			return i;
		if (found == PERF_NO_EVENT && is_switch(&facts->events.items[i]))
			found = i;
	}
	return found;
}
