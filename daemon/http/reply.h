/* Each exchange gets one reply, from one of these. */
#pragma once

#include "daemon/http/exchange.h"

void reply_with_text(struct exchange *x, const char *media_type, const char *text);
/* The status follows from the error's code. */
void reply_with_error(struct exchange *x, const struct symd_error *err);
/* With the output of a request that was delivered, and that lasts until the exchange ends. */
void reply_with_output(struct exchange *x, struct request *request);
