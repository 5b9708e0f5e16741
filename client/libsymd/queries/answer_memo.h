/* Remembers answers, for callers whose addresses recur, as those of a profile do. It holds a few
 * megabytes at most, and stands aside while addresses do not recur. */
#pragma once

#include "index/symbolize.h"

struct answer_memo;

/* NULL when memory ran out. */
struct answer_memo *answer_memo_new(void);
/* Accepts NULL. */
void answer_memo_free(struct answer_memo *memo);
DEFINE_OWNED(answer_memo, answer_memo_free);

/* Gives exactly what index_symbolize() gives, and `out` does not point into the memo. `epoch` must
 * differ from all earlier ones once a module has gone, or has other parts or another status. */
int answer_memo_symbolize(struct answer_memo *memo, uint64_t epoch,
			  const struct symd_address *addresses, size_t count, uint32_t flags,
			  struct answers *out, struct symd_error *err);
