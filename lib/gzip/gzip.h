/* gzip data that is all in memory. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

static inline bool is_gzip(struct bytes data)
{
	return data.size >= 2 && memcmp(data.data, "\x1f\x8b", 2) == 0;
}

/* Inflates `data` in place if it is gzip. Fails with EBADMSG if it is damaged, and with E2BIG past
 * `limit` bytes; it is then unchanged. `name` is for messages. */
int gzip_inflate(struct buffer *data, size_t limit, const char *name, struct symd_error *err);
