/* The Addresses message, for the requests that have one. */
#pragma once

#include "daemon/call.h"

/* For `prepare`: checks the batch, which may be NULL, weighs the call by it, and needs `kinds` of
 * each of its modules. */
int batch_prepare(struct call *call, const Symd__Addresses *batch, uint32_t kinds,
		  struct symd_error *err);

static inline size_t batch_size(const Symd__Addresses *batch)
{
	return batch ? batch->n_addresses : 0;
}

/* For `answer`: batch_size() queries in the call's arena, or NULL when memory ran out. */
struct symd_address *batch_queries(struct call *call, const Symd__Addresses *batch);
