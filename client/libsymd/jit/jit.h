/* What lies behind `struct symd_jit`. jit.c keeps the table, and jit_feed.c reads files into it. */
#pragma once

#include "libsymd/jit/range_map.h"
#include "libsymd/modules/result.h"

struct symd_jit {
	struct range_map ranges; /* of struct jit_entry */
	ARRAY(struct jit_feed *) feeds;
};

DEFINE_OWNED(symd_jit, symd_jit_free);

void jit_feed_free(struct jit_feed *feed);

/* Replaces `answer` if a symbol covers the address, with copies in the result's arena. `flags` are
 * enum symd_address_flag. False when memory ran out. */
bool jit_answer(const struct symd_jit *jit, uint64_t runtime_addr, uint32_t flags,
		struct symd_result *result, struct symd_answer *answer);
