/* Batches of addresses to symbols and source frames, for the daemon and mapped clients alike. */
#pragma once

#include "index/index.h"

/* Zero is empty. Reuse one, and lookups allocate nothing. */
struct answers {
	ARRAY(struct symd_answer) answers;
	ARRAY(struct symd_frame) frames; /* of the first answer, then of the second, and so on */
	ARRAY(struct frame_link) links;  /* scratch */
};

void answers_clear(struct answers *answers);

/* The PART_BITs of the parts that a whole answer takes. A missing companion leaves names mangled,
 * and the answer has the module's status unless that is OK. */
uint32_t symbolize_parts(uint32_t flags);

/* Replaces the contents of `out` with an answer for each address. Fails only with ENOMEM. */
int index_symbolize(const struct symd_address *addresses, size_t count, uint32_t flags,
		    struct answers *out, struct symd_error *err);

/* The same in steps. False when memory ran out. Whenever `frames` has grown, the answers are left
 * pointing where it was, until answers_find_frames(). */
bool answers_append(struct answers *out, const struct symd_address *addresses, size_t count,
		    uint32_t flags);
void answers_find_frames(struct answers *answers);
