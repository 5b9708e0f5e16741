/* A minidump's report, for a maker who has the parts of its modules at hand. */
#pragma once

#include "index/index.h"
#include "snapshot/snapshot.h"

#define REPORT_MAX_FRAMES ((size_t)1 << 18)

/* The PART_BITs that a whole report takes. */
uint32_t minidump_report_parts(void);

/* Unwinds each thread, and appends the report in JSON. `indexes` has an entry for each of the
 * snapshot's modules, which is NULL if it was not looked up. Fails with E2BIG past
 * REPORT_MAX_FRAMES, and leaves frames out once `out` has more than `output_limit` bytes. */
int minidump_report(struct snapshot *snapshot, const struct symd_module *const *indexes,
		    size_t output_limit, struct buffer *out, struct symd_error *err);
