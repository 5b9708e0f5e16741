/* The Addresses message, for the requests that have one. */
#pragma once

#include "daemon/requests/request.h"

/* For `prepare`: checks the batch, which may be NULL, sets the cost by it, and asks for `kinds` of
 * each of its modules. */
int batch_prepare(struct request *request, const Symd__Addresses *batch, uint32_t kinds,
		  struct symd_error *err);

static inline size_t batch_size(const Symd__Addresses *batch)
{
	return batch ? batch->n_addresses : 0;
}

/* For `answer`: batch_size() addresses in the request's arena, or NULL when memory ran out. */
struct symd_address *batch_addresses(struct request *request, const Symd__Addresses *batch);

#define BATCH_MEMBERS "addresses modules offset return_addresses"

/* For `read_json`: an empty batch with room for `count` addresses, and the batch that BATCH_MEMBERS
 * describe. NULL after a failure. */
Symd__Addresses *batch_reserve(struct json_reader *reader, size_t count);
Symd__Addresses *batch_read_json(struct json_reader *reader, json_t *object);
