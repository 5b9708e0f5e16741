/* The outermost frames of contexts and fibers. */
#pragma once

#include "convert/unwind/rule_source.h"

/* It must come after the sources of CFI. */
extern const struct rule_source context_rules;
