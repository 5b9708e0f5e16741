/* How requests travel over HTTP, as both ends see it. docs/http.md specifies it. */
#pragma once

#include "proto/frame.h"

#define PROTOBUF_MEDIA_TYPE "application/x-protobuf"

/* The NAME of POST /v1/NAME and /v1/modules/BUILD_ID/NAME; NULL if only the socket serves it. */
const char *route_name(Symd__Request__BodyCase body);
/* The inverse; SYMD__REQUEST__BODY__NOT_SET if there is none. */
Symd__Request__BodyCase route_body(const char *name);

/* The build id of a request that names exactly one module; otherwise empty. */
struct bytes route_module(const Symd__Request *request);
