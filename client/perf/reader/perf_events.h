/* What a recording's events mean. */
#pragma once

#include "perf/reader/perf_record.h"

#define PERF_NO_EVENT UINT32_MAX

/* perf adds this one to get the records of processes. */
bool perf_event_is_dummy(const struct perf_event *event);
/* That of `perf record --off-cpu`, whose periods are nanoseconds. */
bool perf_event_is_off_cpu(const struct perf_event *event);
bool perf_event_is_clock(const struct perf_event *event);

/* On a hybrid CPU, perf opens an event once for each kind of core. This is the name that they
 * share, such as "cycles/P" of "cpu_atom/cycles/P"; NULL for any other event. */
const char *perf_event_shared_name(const struct perf_event *event);

/* "cycles" also names "cycles:u", "cycles/freq=99/" and "cpu_core/cycles/P". */
bool perf_event_is_named(const struct perf_event *event, const char *name);

/* The event that tells where threads slept: that of --off-cpu, or else the first whose samples are
 * switches; or PERF_NO_EVENT. */
uint32_t perf_find_sleep_event(const struct perf_facts *facts);
