/* The daemon's figures: its use of each budget, and how often things have happened. */
#pragma once

#include "daemon/daemon.h"

struct statistic {
	const char *name; /* one that ends in "_total" only rises */
	uint64_t value;
	uint64_t limit; /* 0 for none */
};

#define STATISTIC_COUNT (1 + RESOURCE_COUNT + TALLY_COUNT)

void statistics_read(const struct daemon *daemon, struct statistic ret[STATISTIC_COUNT]);
