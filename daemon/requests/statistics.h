/* The daemon's figures: its use of each budget, and how often things have happened. */
#pragma once

#include "daemon/common/globals.h"
#include "daemon/modules/user.h"

struct statistic {
	const char *name; /* one that ends in "_total" only rises */
	uint64_t value;
	uint64_t limit; /* 0 for none */
};

#define STATISTIC_COUNT (1 + RESOURCE_COUNT + COUNTER_COUNT)

void statistics_read(const struct globals *globals, const struct users *users,
		     struct statistic ret[STATISTIC_COUNT]);
