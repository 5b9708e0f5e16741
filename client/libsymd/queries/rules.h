/* Unwind rules for libsymd's other calls. */
#pragma once

#include "libsymd/queries/batch.h"
#include "unwind/rules.h"

/* symd_unwind_rules(), as a step of a larger call. */
int batch_find_rules(struct batch *batch, const struct symd_address *addresses, size_t count,
		     const struct symd_rule_answer **ret, struct symd_error *err);
