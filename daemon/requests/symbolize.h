#pragma once

#include "daemon/call.h"

/* For `answer`, once a call: looks up the queries, with `flags` of enum symbolize_flag, and fills
 * an empty reply. Its strings are all those of the workspace. */
int symbolize_into_reply(struct call *call, const struct symd_address *queries, size_t count,
			 uint32_t flags, Symd__SymbolizeReply *reply, struct symd_error *err);
