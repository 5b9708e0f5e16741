#pragma once

#include "convert/unwind/rule_source.h"

extern const struct rule_source arm_rules;
