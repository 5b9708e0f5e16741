/* Calls about one module whose results have no status of their own. They wait for their parts
 * whatever the timeout, and fail without them: with ENOENT if the module is unknown, and otherwise
 * with ENODATA. A missing companion only leaves names mangled. */
#pragma once

#include "libsymd/queries/batch.h"

/* Begins a batch of `module` alone, and prepares `parts`. */
int batch_begin_one(struct batch *batch, struct client_module *module, struct symd_result *result,
		    uint32_t parts, struct symd_error *err);

static inline struct client_module *batch_module(const struct batch *batch)
{
	return batch->result->modules.items[0];
}

/* Makes a call that names the module, as batch_call() does. */
int batch_call_one(struct batch *batch, struct call *call, uint32_t parts, struct symd_error *err);
