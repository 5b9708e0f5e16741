/* Counts stacks by their functions, and prints them as flame graph tools take them. */
#pragma once

#include <stdbool.h>
#include <symd.h>

struct folded;

/* All of these end the program if they fail. */
struct folded *folded_new(struct symd *symd);
/* `addrs` are runtime addresses, innermost first. Those of callers lie within their calls. */
void folded_add(struct folded *folded, const struct symd_space *space, const uint64_t *addrs,
		size_t count, bool is_complete);
void folded_print_and_free(struct folded *folded);
