/* A rule as a row of the compact table. */
#pragma once

#include "model/compact.h"
#include "unwind/arch.h"

/* The row's `start` is 0. A step by it gives what unwind_step() would, or else it is unfit. */
struct symd_compact_row compact_rule(const struct arch *arch, const struct symd_rule *rule);
