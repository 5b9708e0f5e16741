/* Unwind rules derived from the instructions, for x86-64 and AArch64. */
#pragma once

#include "convert/unwind/rule_source.h"

/* Claims only code that no earlier source has, so it comes last. */
extern const struct rule_source code_rules;
