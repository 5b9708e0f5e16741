/* Waiting without sleep for what is only microseconds away, as the other end of a socket is when a
 * client asks one thing at a time. Going to sleep and being woken takes longer than that.
 *
 * Each time that a spin is in vain, twice as many chances are let pass, so that other patterns of
 * use, or a single core, cost next to nothing. */
#pragma once

#include "base/compiler.h"

/* Zero is ready. */
struct spinner {
	unsigned backoff;
	unsigned chances_to_skip;
};

/* Calls `has_happened` until it returns true, for 50 µs at most, or lets this chance pass. Returns
 * whether it happened. */
bool spin_until(struct spinner *spinner, bool (*has_happened)(void *context), void *context);
