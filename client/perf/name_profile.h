/* The work of `symctl pprof`. */
#pragma once

#include <symd.h>

#include "pprof/symbolize.h"

/* Looks up every batch of a profile that pprof_begin() has accepted. `flags` are those of
 * symd_symbolize(). */
int name_profile(struct symd *symd, struct pprof_symbolizer *p, uint32_t flags,
		 struct symd_error *err);
