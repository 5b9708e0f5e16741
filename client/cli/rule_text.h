/* Unwind rules in words: "rsp+16", "[cfa-8]", "expr(rbp-8 deref)". */
#pragma once

#include <symd.h>

#include "base/buffer.h"

/* Such as "rbp"; "reg17" for one that has no name. */
void print_register(struct buffer *out, uint32_t machine, uint64_t column);
void print_cfa(struct buffer *out, const struct symd_rule *rule);
/* Brackets mean the word at that address. */
void print_recovery(struct buffer *out, const struct symd_rule *rule,
		    const struct symd_register_rule *entry);
