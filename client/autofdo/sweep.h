/* Turns ranges that overlap into how often each byte of code ran, in one pass up the addresses.
 *
 * A range ends with an instruction whose size the index does not know. It is taken to be 4 bytes,
 * or fewer if its row ends first, or another range starts or ends. That is exact for machines with
 * instructions of one size, near the mean of x86, and never changes a row's highest count. */
#pragma once

#include "autofdo/input.h"

struct edge {
	uint64_t elf_addr;
	uint64_t count;
};

/* Those of one side of the ranges, by address. They end with one at UINT64_MAX. */
struct edges {
	struct edge *items;
	const struct edge *next;
};

struct sweep {
	struct edges firsts;
	struct edges lasts;
	/* The sum of the ranges that have begun and not ended: exact, so that it falls again. */
	uint64_t open_low;
	uint64_t open_carries;
};

/* Bytes that ran equally often. */
struct stretch {
	uint64_t size;
	uint64_t count;
	uint64_t begun; /* the sum of the ranges that start with it */
};

/* False when memory ran out. Clear it even then. */
bool sweep_begin(struct sweep *sweep, const struct input *input);
void sweep_clear(struct sweep *sweep);

/* The stretch at `elf_addr`, in a row that ends at `row_end`. Addresses must ascend. */
struct stretch sweep_next(struct sweep *sweep, uint64_t elf_addr, uint64_t row_end);

/* Gets the rows of some functions. Their strings last until it returns. */
typedef int rows_visitor(void *context, const struct symd_rows *rows, struct symd_error *err);

/* Passes all the rows of the input's functions, in address order and a share at a time. */
int visit_rows(const struct input *input, rows_visitor *visit, void *context,
	       struct symd_error *err);
