/* The distinct modules of a batch, got ready together. Every call that takes addresses of many
 * modules goes: batch_begin(), batch_add() for each, batch_prepare(), and then either looks things
 * up in the modules' indexes or, unless client_maps(), asks the daemon. */
#pragma once

#include "libsymd/modules/module.h"

struct batch {
	struct symd *symd;
	struct symd_result *result;
	uint64_t deadline_ms;
};

/* Also resets the result. */
struct batch batch_begin(struct symd *symd, struct symd_result *result);

/* Empties the list of modules, for a step of the call that needs other parts of other modules. */
void batch_forget_modules(struct batch *batch);

int batch_add_new(struct batch *batch, struct client_module *module, struct symd_error *err);

/* Afterwards `module->batch_position` is its index in `batch->result->modules`. */
static inline int batch_add(struct batch *batch, struct client_module *module,
			    struct symd_error *err)
{
	if (LIKELY(module && module->batch_serial == batch->symd->batch_serial &&
		   module->symd == batch->symd))
		return 0;
	return batch_add_new(batch, module, err);
}

/* Adds the module of each address and checks its flags. `ret_flags` gets those that all have. */
int batch_add_addresses(struct batch *batch, const struct symd_address *addresses, size_t count,
			uint32_t *ret_flags, struct symd_error *err);

/* Prepares `parts` of every module, and lends them to the result. */
int batch_prepare(struct batch *batch, uint32_t parts, struct symd_error *err);

/* symd_symbolize(), as a step of a larger call: what the result holds already stays valid. */
int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err);

/* ---- Over the socket ---- */

/* The addresses of a batch, cut into requests. */
struct pieces {
	size_t count;
	struct call *calls; /* for the caller to fill in */
	struct piece {
		size_t first; /* the position of its first address */
		Symd__Addresses addresses;
		struct client_module **modules; /* one for each of its build ids */
	} * items;
};

/* Into pieces of at most `size`, in the result's arena. The modules must have been added. */
int batch_cut(struct batch *batch, const struct symd_address *addresses, size_t count, size_t size,
	      struct pieces *ret, struct symd_error *err);

/* Makes the calls. Those for which the daemon had lost a module are made once more, after
 * preparing `parts` again. */
int batch_call(struct batch *batch, struct pieces *pieces, uint32_t parts, struct symd_error *err);
