/* Some samples are completed by a later record of their thread: a deferred call chain brings the
 * user's frames, and a switch in ends a sleep. They are held until then, and keep their own time.
 */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "perf/reader/perf_record.h"

/* Zero is empty. Failing to allocate sticks in `failed`. */
struct perf_joiner {
	bool times_sleeps;                     /* see perf_data_time_sleeps() */
	ARRAY(const struct perf_record *) due; /* what has come out since perf_join_begin() */
	bool failed;

	const struct perf_facts *facts;
	uint32_t switch_event; /* whose samples begin a sleep; or PERF_NO_EVENT */
	uint64_t last_ns;
	struct int_map thread_positions; /* a tid + 1 to a position + 1 */
	ARRAY(struct joined_thread) threads;
	ARRAY(struct held_sample *) released; /* these two are what `due` points to */
	struct arena arena;
};

void perf_joiner_clear(struct perf_joiner *joiner);

/* Empties `due`, and ends the life of its records. */
void perf_join_begin(struct perf_joiner *joiner, const struct perf_facts *facts);
/* Takes the next record in the order of time. It must last as long as `due`. */
void perf_join(struct perf_joiner *joiner, const struct perf_record *record);
/* At the end of the recording, gives out all that is still held. */
void perf_join_end(struct perf_joiner *joiner);
