/* The work of `symctl core` and `symctl stack`: from a snapshot to the report of lib/crash. */
#pragma once

#include <symd.h>

#include "base/error.h"
#include "crash/report.h"

enum report_format {
	REPORT_TEXT,
	REPORT_JSON,
	REPORT_STACKWALK_JSON,
};

struct triage_options {
	enum report_format format;
	uint32_t symbolize_flags;
	uint32_t frame_limit; /* 0 for the default */
	bool scan;
	bool tail_calls;
	bool source;
	const char *const *source_maps; /* each "FROM=TO" */
	size_t source_map_count;
};

/* Unwinds each thread, and appends the report. A failure appends nothing. */
int triage(struct symd *symd, const struct symd_snapshot *snapshot,
	   const struct triage_options *options, struct buffer *out, struct symd_error *err);

/* ---- Optional steps, for a report that is otherwise complete ---- */

/* The results that a report's frames point into. */
struct kept_results {
	ARRAY(struct symd_result *) all;
};

void kept_results_clear(struct kept_results *kept);
/* A new one of them; NULL when memory ran out. */
struct symd_result *keep_result(struct kept_results *kept);

/* scan.c: adds frames to the threads whose stacks were cut short. */
int add_scanned_frames(struct symd *symd, struct symd_space *space, struct report *report,
		       uint32_t symbolize_flags, struct kept_results *kept, struct symd_error *err);

/* tail_calls.c: adds the frames of functions that jumped to their callees. It comes after a scan.
 */
int add_tail_calls(struct symd *symd, const struct symd_snapshot *snapshot, struct report *report,
		   uint32_t symbolize_flags, struct kept_results *kept, struct symd_error *err);

/* source.c: gives the frames their lines of source, and warns of files that may have changed. */
int add_source(struct report *report, const struct triage_options *options, struct symd_error *err);
