/* The unwinding records of a jitdump. Each distinct one is kept once. The indexer turns them into
 * rules, which are copied here, so that a walk needs neither a module nor the daemon for them. */
#pragma once

#include "base/arena.h"
#include "base/hash.h"
#include "libsymd/modules/result.h"

/* It holds from `offset` in the code up to the next row. */
struct jit_row {
	uint64_t offset;
	struct symd_rule rule; /* its source is 0 for none */
};

struct jit_record {
	struct bytes eh_frame;
	uint32_t code_size;
	ARRAY(struct jit_row) rows; /* empty until it is converted */
};

/* Zero is an empty set. */
struct jit_records {
	uint16_t machine;
	ARRAY(struct jit_record *) all;
	size_t converted_count; /* those after so many are still to be converted */
	struct int_map by_hash; /* to a position + 1 */
	struct arena arena;
};

void jit_records_clear(struct jit_records *records);

/* The record of code of that size, which lives as long as the set. NULL when memory ran out. */
const struct jit_record *jit_records_add(struct jit_records *records, struct bytes eh_frame,
					 uint32_t code_size);

/* Gives rows to the records that are new. After a failure, those are not tried again. */
int jit_records_convert(struct jit_records *records, struct symd *symd, struct symd_error *err);

/* NULL if there is none. */
const struct symd_rule *jit_record_rule(const struct jit_record *record, uint64_t offset);
