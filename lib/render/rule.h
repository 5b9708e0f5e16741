/* Unwind rules in words, such as "rsp+16", "[cfa-8]" and "expr(rbp-8 deref)". Brackets mean the
 * word at that address. */
#pragma once

#include "render/json.h"
#include "unwind/rules.h"

/* With no newline. */
void print_rule(struct buffer *out, const struct symd_rule *rule);
/* One object. */
void json_rule_answer(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer);
