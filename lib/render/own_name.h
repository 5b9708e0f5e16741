/* A function's name as its declaration has it, which is what DW_AT_name holds. */
#pragma once

#include "base/bytes.h"

/* The part of a demangled name that has no scope, return type or parameters: "max<int>" of
 * "int std::max<int>(int, int)". */
struct bytes own_name(const char *demangled);
