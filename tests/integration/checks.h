/* For the programs that tests run: each failure is printed, and ends the program. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <symd.h>

#define EXPECT(condition) expect_at(!!(condition), #condition, __LINE__)
/* For a call of libsymd that takes `&err`. */
#define MUST(call) expect_at((call) == 0, err.message, __LINE__)

static inline void expect_at(int holds, const char *what, int line)
{
	if (!holds) {
		fprintf(stderr, "line %d: %s\n", line, what);
		_Exit(EXIT_FAILURE);
	}
}

static inline struct symd *open_client(uint32_t flags)
{
	struct symd_error err;
	struct symd *symd;
	MUST(symd_open(&(struct symd_options){.size = sizeof(struct symd_options), .flags = flags},
		       &symd, &err));
	return symd;
}
