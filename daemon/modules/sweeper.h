/* Sweeps the cache, and closes the modules and files that lie idle. */
#pragma once

#include "base/hash.h"
#include "daemon/modules/module.h"

/* It sweeps at its first tick. */
struct sweeper {
	struct modules *modules;

	uint64_t next_sweep_ms;
	bool sweeping;
	bool sweep_again;
	bool deleted_parts_open;

	/* The sweep's thread has these while `sweeping`. */
	struct task sweep;
	struct int_map recent;
};

/* Call it about once a second. */
void sweeper_tick(struct sweeper *sweeper);
/* Sweeps now, or after the sweep that is running. */
void sweeper_sweep(struct sweeper *sweeper);
