/* The report of `symctl core` and `symctl stack`: every thread of a snapshot. */
#pragma once

#include <symd.h>

#include "base/buffer.h"
#include "base/error.h"

struct report_options {
	bool json;
	uint32_t symbolize_flags;
	uint32_t frame_limit; /* 0 for the default */
};

/* Unwinds each thread, and appends the report. Overwrites `result`. A failure appends nothing. */
int report_write(struct symd *symd, const struct symd_snapshot *snapshot,
		 const struct report_options *options, struct symd_result *result,
		 struct buffer *out, struct symd_error *err);
