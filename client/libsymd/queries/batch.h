/* One public call: its deadline, and the distinct modules that it asks about. */
#pragma once

#include "libsymd/modules/module.h"

struct batch {
	struct symd *symd;
	struct symd_result *result; /* lists the modules */
	uint64_t deadline_ms;
	struct client_module *only_module; /* see batch_begin_one(); otherwise NULL */
};

/* Also resets the result. */
static inline struct batch batch_begin(struct symd *symd, struct symd_result *result)
{
	result_reset(result);
	symd->batch_serial++;
	return (struct batch){.symd = symd, .result = result, .deadline_ms = client_deadline(symd)};
}

/* For a call about one module whose results have no status of their own. It waits for its parts
 * whatever the timeout, and fails without them: with ENOENT if the module is unknown, and otherwise
 * with ENODATA. A missing companion only leaves names mangled. */
struct batch batch_begin_one(struct symd_module *module, struct symd_result *result);

/* Empties the list of modules, for a step of the call that needs other parts of other modules. */
void batch_forget_modules(struct batch *batch);

int batch_add_new(struct batch *batch, struct client_module *module, struct symd_error *err);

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

/* ---- Public calls as steps of a larger one: what the result holds already stays valid ---- */

int batch_symbolize(struct batch *batch, const struct symd_address *addresses, size_t count,
		    uint32_t flags, const struct symd_answer **ret, struct symd_error *err);
int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err);
/* After batch_begin_one(). Fills the result's listing with the symbols that start in the ranges. */
int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t flags, struct symd_error *err);
