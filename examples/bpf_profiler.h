/* What the two halves of the BPF profiler share. */
#pragma once

#include <symd.h>

#define MAX_ROWS (1 << 21)
#define MAX_MAPPINGS 1024
#define MAX_FRAMES 256

/* A mapping of code, and where its module's table lies among the rows. */
struct code {
	uint64_t start;
	uint64_t end;
	uint64_t origin; /* the runtime address that the rows count from */
	uint32_t first_row;
	uint32_t row_count;
};

struct stack {
	uint32_t is_complete;
	uint32_t frame_count;
	uint64_t addrs[MAX_FRAMES]; /* innermost first; those of callers lie within their calls */
};
