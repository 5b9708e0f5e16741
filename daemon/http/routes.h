/* Which route serves a request, and whether its sender may use that. */
#pragma once

#include "daemon/http/exchange.h"

/* Sets the exchange's route and runs its `begin`. */
int routes_begin(struct exchange *x, const char *url, struct symd_error *err);
