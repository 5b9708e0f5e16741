/* Routes an HTTP request, decodes its body and starts it. */
#pragma once

#include "daemon/http/client.h"

/* For evhttp_set_gencb(). */
void exchange_begin(struct evhttp_request *incoming, void *server);
