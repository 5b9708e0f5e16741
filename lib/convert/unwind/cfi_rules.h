/* Unwind rules from call frame information. A record that cannot be read costs only itself. */
#pragma once

#include "convert/unwind/rule_source.h"

extern const struct rule_source eh_frame_rules;
extern const struct rule_source debug_frame_rules;
