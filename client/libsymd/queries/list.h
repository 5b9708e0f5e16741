/* Listings of one module, as steps of a call that began with batch_begin_one(). */
#pragma once

#include "libsymd/queries/one_module.h"

/* Adds the symbols that start in the ranges to the result's listing. */
int batch_list_symbols(struct batch *batch, const struct symd_range *ranges, size_t count,
		       uint32_t parts, struct symd_error *err);

/* The parts that listing symbols with `flags` (enum symd_symbolize_flag) takes. */
int list_symbols_parts(uint32_t flags, uint32_t *ret, struct symd_error *err);
