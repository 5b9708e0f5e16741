/* Reads perf.data as a stream: a file or a pipe, compressed or not, with any number of events.
 * Records come decoded and in the order of time, and memory does not grow with the file. */
#pragma once

#include "base/error.h"
#include "perf/reader/perf_record.h"

struct perf_data;

/* Borrows `fd`, and `name`, which is for messages. Fails with EBADMSG if it is no recording. */
int perf_data_open(int fd, const char *name, struct perf_data **ret, struct symd_error *err);
void perf_data_close(struct perf_data *data);
DEFINE_OWNED(perf_data, perf_data_close);

const struct perf_facts *perf_data_facts(const struct perf_data *data);

/* Makes each sample of a switch a sleep: it comes when its thread runs again, or the recording
 * ends, with the nanoseconds since for its period. Call this before the first record. */
void perf_data_time_sleeps(struct perf_data *data);

/* Returns 1, or 0 at the end, which may be early: see `cut_short`. Records are valid until this is
 * called while perf_data_has_next() is false. */
int perf_data_next(struct perf_data *data, const struct perf_record **ret, struct symd_error *err);
/* Whether the next record is at hand, and so leaves those before it valid. */
bool perf_data_has_next(const struct perf_data *data);
