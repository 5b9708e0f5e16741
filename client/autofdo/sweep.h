/* Turns ranges that overlap into how often each byte of code ran, in one pass up the addresses.
 *
 * A range ends with an instruction whose size the index does not know. It is taken to be 4 bytes,
 * or fewer if its row ends first, or another range starts or ends. That is exact for machines with
 * instructions of one size, near the mean of x86, and never changes a row's highest count. */
#pragma once

#include "autofdo/input.h"

struct sweep;

/* Bytes that ran equally often. */
struct stretch {
	uint64_t size;
	uint64_t count;
	uint64_t begun; /* the sum of the ranges that start with it */
};

/* The stretch at `elf_addr`, in a row that ends at `row_end`. Addresses must ascend. */
struct stretch sweep_next(struct sweep *sweep, uint64_t elf_addr, uint64_t row_end);

/* Gets the rows of some functions. Their strings last until it returns. */
typedef int rows_visitor(void *context, struct sweep *sweep, const struct symd_rows *rows,
			 struct symd_error *err);

/* Passes all the rows of the input's functions, in address order and a share at a time. */
int visit_rows(const struct input *input, rows_visitor *visit, void *context,
	       struct symd_error *err);
