/* One symd_unwind_stacks(). stacks.c walks in this process; stacks_wire.c makes the requests that
 * have the daemon do so, and reads their replies. */
#pragma once

#include "libsymd/queries/query.h"
#include "libsymd/queries/space.h"

struct stacks_query {
	struct query query; /* its items are the samples */
	const struct symd_sample *samples;
	uint32_t frame_limit;
	struct symd_stack *stacks; /* to fill in, one for each sample */

	/* The distinct spaces, each of which points back to this query. */
	struct symd_space **spaces;
	size_t space_count;

	struct attachment *attachments;
	int failure; /* in a callback of the walk */
	struct symd_error *err;
};

/* Whether requests can hold the samples. None can hold a callback. */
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
