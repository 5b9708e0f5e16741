/* The handlers. Each has a file in this folder, and a row in the table of proto/routes.h. */
#pragma once

#include "daemon/requests/request.h"

/* NULL for a request that this release does not know. */
const struct handler *handler_for(Symd__Request__BodyCase body);
