/* What was seen of a running binary, by address. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "base/intern.h"

struct counted_pair {
	uint64_t from;
	uint64_t to;
	uint64_t count;
};

/* Zero is empty. */
struct pair_counts {
	ARRAY(struct counted_pair) pairs;
	struct interner positions;
};

/* Adds to the one entry for the pair. False when memory ran out. */
bool pair_counts_add(struct pair_counts *counts, uint64_t from, uint64_t to, uint64_t count);

/* Zero is empty. */
struct samples {
	/* Code that ran straight through, from one instruction to another, both included. */
	struct pair_counts ranges;
	/* Single instructions, as ranges. */
	struct pair_counts addresses;
	/* From an instruction to where it went. */
	struct pair_counts branches;
};

void samples_clear(struct samples *samples);

/* Adds a file in llvm-profgen's or AutoFDO's text form, with `base` taken from each address. It has
 * blocks of "FROM-TO:COUNT", "ADDRESS:COUNT" or "FROM->TO:COUNT", each after its number of lines.
 */
int samples_read_text(struct samples *samples, int fd, const char *name, uint64_t base,
		      struct symd_error *err);
