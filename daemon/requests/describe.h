/* What `load` says of a module. */
#pragma once

#include "daemon/call.h"

/* Fills in the machine, the parts that are open and, for a client that serves them, the files that
 * the needed parts lack. For the loop alone, since the reply borrows from the module. False when
 * memory ran out. */
bool describe_module(struct call *call, struct module *module, Symd__LoadReply *reply);
