/* Rules for JIT code, from the file that elf/jit_frames.h describes. */
#pragma once

#include "convert/unwind/rule_source.h"

extern const struct rule_source jit_frame_rules;
