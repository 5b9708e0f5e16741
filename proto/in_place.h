/* Decodes a request without copying its stacks again, which are nearly all of its bytes. */
#pragma once

#include "proto/frame.h"

/* Gives what frame_unpack() would, but with copies of stacks that point into `body`. Its time is
 * bounded by `limit`. NULL leaves the request to frame_unpack(): it has no stacks, has more than
 * `limit` other bytes, or is malformed. */
const Symd__Request *request_unpack_in_place(struct bytes body, size_t limit, struct arena *arena);
