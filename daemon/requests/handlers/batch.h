/* The Addresses and SymbolizeReply messages, which several requests have. */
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

/* So many answers are written out while they are still in the processor's cache. */
#define SYMBOLIZE_SLICE_SIZE 512

/* Those of NAME_FLAGS that a request sets. */
#define NAME_FLAGS_OF(args)                                                                        \
	(((args)->demangle ? SYMD_DEMANGLE : 0) | ((args)->short_names ? SYMD_SHORT_NAMES : 0))
/* The flags of symd_symbolize() for a SymbolizeRequest or an UnwindStacksRequest. */
#define SYMBOLIZE_FLAGS(args) (((args)->no_lines ? SYMD_NO_LINES : 0) | NAME_FLAGS_OF(args))

/* For `answer`, once a request: looks up the addresses, with `flags` of symd_symbolize(), and fills
 * an empty reply. Its strings are all those of the workspace. */
int symbolize_into_reply(struct request *request, const struct symd_address *addresses,
			 size_t count, uint32_t flags, Symd__SymbolizeReply *reply,
			 struct symd_error *err);

#define BATCH_MEMBERS "addresses modules offset return_addresses"

/* For `read_json`: an empty batch with room for `count` addresses, and the batch that BATCH_MEMBERS
 * describe. NULL after a failure. */
Symd__Addresses *batch_reserve(struct json_reader *reader, size_t count);
Symd__Addresses *batch_read_json(struct json_reader *reader, json_t *object);
