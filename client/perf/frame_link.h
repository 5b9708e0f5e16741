/* The kernel follows frame pointers blindly. Where code keeps none, the next address of its chain
 * is not the caller's. The unwind rule at each address says whether that is so. */
#pragma once

#include <symd.h>

/* What follows an address in such a chain. */
enum frame_link {
	LINK_UNKNOWN,
	LINK_TO_CALLER,
	LINK_PAST_CALLER, /* a further ancestor, or anything at all */
	LINK_OUTERMOST,   /* nothing but the C library's start-up code */
};

/* `rule` may be NULL. `function` is the physical one, and empty if it has no name. */
enum frame_link frame_link_of(const struct symd_rule *rule, const char *function);
