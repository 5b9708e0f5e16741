/* Each exchange gets one reply, from one of these. */
#pragma once

#include "daemon/http/exchange.h"

void reply_with_text(struct exchange *x, const char *media_type, const char *text);
/* With one value, to which a line end is added. */
void reply_with_json(struct exchange *x, struct buffer *json);
/* Takes over `fd`. Threads read it, for as long as the client keeps reading. */
void reply_with_file(struct exchange *x, int fd, uint64_t size);
/* The status follows from the error's code. */
void reply_with_error(struct exchange *x, const struct symd_error *err);
/* With the output of a request that was delivered, and that lasts until the exchange ends. */
void reply_with_output(struct exchange *x, struct request *request);

/* Lets go of what the reply held. */
void reply_end(struct exchange *x);
