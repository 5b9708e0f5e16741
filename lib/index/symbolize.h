/* Batches of addresses to symbols and source frames. The daemon and mapped clients both run this.
 */
#pragma once

#include "index/index.h"

/* These two are laid out like struct symd_frame and struct symd_answer, and mean the same. Their
 * strings lie in the parts, where one string of one part has one address. */
struct frame {
	const char *function;
	const char *file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
	uint32_t start_line;
};

struct answer {
	const struct frame *frames;
	uint32_t frame_count;
	uint32_t status; /* enum status */
	const char *symbol_name;
	uint64_t symbol_start;
	uint64_t symbol_size;
	const char *reason;
};

/* Zero is empty. Reuse one, and lookups allocate nothing. */
struct answers {
	ARRAY(struct answer) answers;
	ARRAY(struct frame) frames;     /* of the first answer, then of the second, and so on */
	ARRAY(struct frame_link) links; /* scratch */
};

void answers_clear(struct answers *answers);

enum symbolize_flag {
	SYMBOLIZE_NO_LINES = 1 << 0,
	SYMBOLIZE_DEMANGLE = 1 << 1,
};

/* The PART_BITs of the parts that a whole answer takes. A missing companion leaves names mangled,
 * and the answer has the index's status unless that is OK. */
uint32_t symbolize_parts(uint32_t flags);

/* Replaces the contents of `out` with an answer for each query. Fails only with ENOMEM. */
int index_symbolize(const struct query *queries, size_t count, uint32_t flags, struct answers *out,
		    struct error *err);
