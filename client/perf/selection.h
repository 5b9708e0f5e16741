/* The samples that the options ask for: by their event, and then by the filter. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "perf/options.h"
#include "perf/reader/perf_events.h"

struct selection {
	const struct perf_options *options;
	const struct perf_facts *facts;
	bool takes_one_event; /* unless the options say which */

	/* For each event, the one that it counts as: itself, or the same on another kind of core.
	 * PERF_NO_EVENT if it is not wanted. */
	ARRAY(uint32_t) leaders;
	uint32_t first_event; /* past the dummies at the start */
	struct interner shared_names;
	struct int_map shared_leaders; /* such a name + 1 to an event + 1 */

	uint64_t other_event_count; /* of samples */
	uint64_t filtered_count;
};

void selection_clear(struct selection *selection);

/* Returns 1 or 0. Fails if the recording cannot answer what the options ask. */
int selection_takes(struct selection *selection, const struct perf_record *sample,
		    const char *thread_name, struct symd_error *err);

/* At the end: fails likewise, and warns of events that were left out unasked. */
int selection_conclude(struct selection *selection, struct symd_error *err);
