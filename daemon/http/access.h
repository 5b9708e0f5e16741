/* Who may use the server, and as which user. */
#pragma once

#include "daemon/http/exchange.h"

/* Reads the tokens when the server starts. */
int access_load(struct http_server *server, struct symd_error *err);

/* Sets the exchange's user from its token, if that may use the route. It must hold no memory yet.
 */
int access_check(struct exchange *x, struct symd_error *err);
