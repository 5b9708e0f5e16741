/* From an HTTP request to a call, and from the call to the reply. */
#pragma once

#include "daemon/http/client.h"

/* For evhttp_set_gencb(). */
void exchange_begin(struct evhttp_request *request, void *server);
