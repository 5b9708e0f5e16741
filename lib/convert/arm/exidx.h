/* The tables of the Exception Handling ABI for the Arm Architecture: .ARM.exidx and .ARM.extab. */
#pragma once

#include "convert/arm/frame.h"
#include "convert/elf/image.h"

struct exidx {
	const struct image *binary;
	uint64_t elf_addr;
	struct bytes entries;
	size_t count;    /* of those that are in order */
	bool is_damaged; /* so that the count is short, and the last one's end unknown */
};

/* An empty table if the binary has none. */
struct exidx exidx_open(const struct image *binary);

/* Where an entry's code starts. It reaches to that of the next. */
uint64_t exidx_start(const struct exidx *table, size_t index);
/* How many entries start at or before the address. */
size_t exidx_count_up_to(const struct exidx *table, uint64_t elf_addr);

/* The frame that the code has at its calls. Gives 1; 0 if the entry says that it cannot be unwound;
 * or fails with EBADMSG. */
int exidx_frame(const struct exidx *table, size_t index, struct arm_frame *ret,
		struct symd_error *err);
