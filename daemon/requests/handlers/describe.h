/* A module's parts, as `load` and `map` name and describe them. */
#pragma once

#include "daemon/requests/request.h"

/* Fills in the machine, the parts that are open and, for a client that serves them, the files that
 * the needed parts lack. For the loop alone, since the reply borrows from the module. False when
 * memory ran out. */
bool describe_module(struct request *request, struct module *module, Symd__LoadReply *reply);

/* The PART_BITs of a request's list of kinds. */
int part_kinds_from_wire(const Symd__PartKind *kinds, size_t count, uint32_t *ret,
			 struct symd_error *err);
