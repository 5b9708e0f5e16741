/* Which samples to take, by the options that `perf report` has for it. */
#pragma once

#include "base/error.h"
#include "perf/reader/perf_record.h"

typedef ARRAY(struct filter_range {
	uint64_t first;
	uint64_t last;
}) filter_ranges;

/* Zero takes all, and so does each empty member. */
struct perf_filter {
	filter_ranges pids;
	filter_ranges tids;
	filter_ranges cpus;
	filter_ranges times_ns;
	filter_ranges time_shares; /* of the recording, in billionths of a percent */
	const char *thread_names;  /* with commas between; borrowed */
};

void perf_filter_clear(struct perf_filter *filter);

/* These are false for text of another form. */

/* "1,4-7" */
bool filter_parse_numbers(const char *text, filter_ranges *ranges);
/* Seconds, as "1.5,2 7,", or shares, as "0%-10%,20%/3". */
bool filter_parse_times(const char *text, struct perf_filter *filter);

/* Fails with ENODATA if the event's samples lack what the filter asks about. */
int filter_check(const struct perf_filter *filter, const struct perf_facts *facts,
		 const struct perf_event *event, struct symd_error *err);

bool filter_passes(const struct perf_filter *filter, const struct perf_facts *facts,
		   const struct perf_record *sample, const char *thread_name);
