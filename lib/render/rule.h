/* Unwind rules in words, such as "rsp+16", "[cfa-8]" and "expr(rbp-8 deref)". Brackets mean the
 * word at that address. */
#pragma once

#include "model/compact.h"
#include "render/json.h"
#include "unwind/rules.h"

/* With no newline. */
void print_rule(struct buffer *out, const struct symd_rule *rule);
/* One object. */
void json_rule_answer(struct buffer *out, uint64_t address, const struct symd_rule_answer *answer);

/* A row of the table that has that `base`: in words with no newline, and as one object. */
void print_compact_row(struct buffer *out, uint64_t base, const struct symd_compact_row *row);
void json_compact_row(struct buffer *out, uint64_t base, const struct symd_compact_row *row);
