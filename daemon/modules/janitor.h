/* Housekeeping: sweeps the cache, and gives back descriptors and memory that lie idle. */
#pragma once

#include "base/hash.h"
#include "daemon/pool.h"

struct daemon;

/* Zero is ready, and sweeps at the first tick. */
struct janitor {
	uint64_t next_sweep_ms;
	bool sweeping;
	bool sweep_again;
	bool deleted_parts_open;
	uint64_t requests_at_tick;
	bool memory_trimmed;

	/* The sweep's thread has these while `sweeping`. */
	struct task sweep;
	struct int_map recent;
	int sweep_result;
	struct symd_error sweep_error;
};

/* Call it about once a second. */
void janitor_tick(struct daemon *daemon);
/* Sweeps now, or after the sweep that is running. */
void janitor_sweep(struct daemon *daemon);
