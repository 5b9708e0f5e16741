/* From a body in JSON to the message that a handler knows. */
#pragma once

#include "daemon/requests/request.h"

/* Sets `request->message`, on any thread. `build_id` is the path's, or empty. An empty body stands
 * for "{}". */
int json_body_read(struct request *request, Symd__Request__BodyCase route, struct bytes build_id,
		   struct bytes body, struct symd_error *err);
