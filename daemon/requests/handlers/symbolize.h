/* The columns of SymbolizeReply, which UnwindStacksReply has too. */
#pragma once

#include "daemon/requests/request.h"

/* So many answers are written out while they are still in the processor's cache. */
#define SYMBOLIZE_SLICE_SIZE 512

/* The flags of symd_symbolize() for either request. */
#define SYMBOLIZE_FLAGS(args)                                                                      \
	(((args)->no_lines ? SYMD_NO_LINES : 0) | ((args)->demangle ? SYMD_DEMANGLE : 0))

/* For `answer`, once a request: looks up the addresses, with `flags` of symd_symbolize(), and fills
 * an empty reply. Its strings are all those of the workspace. */
int symbolize_into_reply(struct request *request, const struct symd_address *addresses,
			 size_t count, uint32_t flags, Symd__SymbolizeReply *reply,
			 struct symd_error *err);
