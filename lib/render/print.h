/* Frames and answers as symctl shows them. Names from files are escaped. */
#pragma once

#include "base/buffer.h"
#include "model/model.h"

/* As buffer_printf(), with control characters escaped, and a newline. */
PRINTF(2) void print_line(struct buffer *out, const char *format, ...);

/* These take strings that end with NULL. `before` is printed only if there are any. */
void print_list(struct buffer *out, const char *before, const char *separator,
		const char *const *items);
void print_list_json(struct buffer *out, const char *key, const char *const *items);

/* What perf and LLVM's tools call frame `i`: the physical one goes by its symbol. Never NULL. */
const char *frame_function(const struct symd_answer *answer, uint32_t i);

/* "FILE:LINE:COLUMN", as far as they are known. */
void print_position(struct buffer *out, const struct symd_frame *frame);
/* "FUNCTION at FILE:LINE:COLUMN", as far as they are known, with no newline. */
void print_frame(struct buffer *out, const struct symd_frame *frame);

/* A line for each frame. */
void print_answer(struct buffer *out, const struct symd_address *address,
		  const struct symd_answer *answer);
/* One line. */
void print_answer_json(struct buffer *out, const struct symd_address *address,
		       const struct symd_answer *answer);

/* Such as "3.2 MiB". */
void print_size(struct buffer *out, uint64_t bytes);

/* An answer's strings lie all over a large index: call this a few answers before printing it. */
static inline void prefetch_answer(const struct symd_answer *answer)
{
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		const char *function = answer->frames[i].function;
		PREFETCH(function);
		PREFETCH(function ? function + CACHE_LINE : NULL);
		PREFETCH(answer->frames[i].file);
	}
}
