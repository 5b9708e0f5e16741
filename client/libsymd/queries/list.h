/* Listing symbols, as a step of a call that began with batch_begin_one(). */
#pragma once

#include "libsymd/queries/query.h"

int list_check_flags(uint32_t flags, struct symd_error *err);

/* Fills the result's listing with the symbols that start in the ranges. */
int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t flags, struct symd_error *err);
