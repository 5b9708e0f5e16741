/* Which route serves a request, and whether its sender may use that. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the exchange's route, if there is one. */
int routes_find(struct exchange *x, const char *url, struct symd_error *err);
/* Checks the token and the method, and runs the route's `begin`. */
int routes_begin(struct exchange *x, struct symd_error *err);
