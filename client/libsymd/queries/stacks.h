/* One symd_unwind_stacks(). stacks_walk.c walks in this process, if need be by rules that
 * stacks_fetch.c has fetched. stacks_wire.c makes the requests that have the daemon walk, and reads
 * their replies. */
#pragma once

#include "base/hash.h"
#include "libsymd/queries/query.h"
#include "libsymd/queries/space.h"
#include "unwind/walk.h"

/* The rules that a client that does not map has asked the daemon for. */
struct rule_cache {
	ARRAY(struct cached_rule) rules;
	struct int_map positions; /* a hash of module and file offset to a position + 1 */
	size_t fetched_count;     /* the rules after so many are still to be fetched */
	bool missed;              /* a walk has needed one of those */
};

struct stacks_query {
	struct query query; /* its items are the samples */
	const struct symd_sample *samples;
	uint32_t frame_limit;
	struct symd_stack *stacks; /* to fill in, one for each sample */

	struct symd_space **spaces; /* the distinct ones */
	size_t space_count;

	/* Of a walk in this process. */
	struct rule_cache fetched;
	bool holds_views; /* the result has a reference on each part in the spaces' views */
	int failure;      /* in a callback */
	struct symd_error *err;
};

/* ---- stacks_walk.c ---- */

int stacks_walk(struct query *query, struct symd_error *err);

/* ---- stacks_fetch.c ---- */

void rule_cache_clear(struct rule_cache *cache);
/* Fills `q->fetched` with every rule that the samples' walks need, in a few round trips. */
int stacks_fetch_rules(struct stacks_query *q, const struct code_sample *samples,
		       struct symd_error *err);
/* A code_space's `find_rule`. */
bool stacks_find_rule(void *context, uint32_t mapping, uint64_t runtime_addr,
		      struct symd_rule *ret);

/* ---- stacks_wire.c ---- */

/* Whether requests can hold the samples. None can hold a callback, or a JIT's rules. */
bool stacks_fit_requests(const struct stacks_query *q);
/* Adds every module that a request would name to the batch. */
int stacks_add_modules(struct stacks_query *q, struct symd_error *err);

bool stacks_encode(struct query *query, struct piece *piece, Symd__Request *request);
int stacks_decode(struct query *query, struct piece *piece, const Symd__Reply *reply);

/* The ELF address at which a mapping of a module's code starts, or SYMD_NO_ADDRESS. */
static inline uint64_t mapping_elf_addr(const struct symd_mapping *mapping)
{
	return index_place_code(mapping->module, mapping->file_offset,
				mapping->end - mapping->start);
}
