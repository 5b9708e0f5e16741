/* The unwind part: for each address, how to recover the caller's registers. Rows point into a
 * table of distinct rules. docs/unwinding.md specifies the chunks. */
#pragma once

#include "index/address_map.h"
#include "index/table.h"

#define CHUNK_UNWIND_TARGET "target"
#define CHUNK_UNWIND_MAP "map"
#define CHUNK_UNWIND_ROWS "rows"
#define CHUNK_UNWIND_BUCKETS "buckets"
#define CHUNK_UNWIND_RULES "rules"
#define CHUNK_UNWIND_SHORTCUTS "shortcut"
#define CHUNK_UNWIND_REGISTERS "regs"
#define CHUNK_UNWIND_EXPRESSIONS "exprs"
#define CHUNK_UNWIND_FUNCTIONS "funcs"

/* The most registers that one rule describes. */
#define UNWIND_MAX_COLUMNS 128
/* The index of the rule that addresses without one have. */
#define UNWIND_NO_RULE 0

static inline bool register_rule_has_expression(const struct symd_register_rule *rule)
{
	return rule->recovery == SYMD_AT_EXPRESSION || rule->recovery == SYMD_EXPRESSION;
}

/* A rule as the part holds it. */
struct stored_rule {
	struct symd_register_rule cfa;
	uint64_t first_register;
	uint16_t register_count;
	uint16_t return_column;
	uint16_t flags;
	uint16_t source;
};

enum shortcut_kind {
	SHORTCUT_NONE,
	SHORTCUT_FROM_SP, /* the CFA is the stack pointer plus `cfa_offset` */
	SHORTCUT_FROM_FP, /* likewise from the frame pointer */
	SHORTCUT_OUTERMOST,
};

/* What a common rule says of the stack pointer, the frame pointer and the return address. */
struct rule_shortcut {
	uint8_t kind; /* enum shortcut_kind */
	uint8_t signed_return;
	uint16_t cfa_offset;
	uint16_t return_depth; /* how far below the CFA the return address is saved */
	uint16_t fp_depth;     /* likewise; 0 if the frame pointer is unchanged */
};

struct unwind_target {
	uint32_t machine; /* the ELF e_machine */
	uint16_t address_size;
	uint16_t big_endian;
};

_Static_assert(sizeof(struct stored_rule) == 32 && sizeof(struct rule_shortcut) == 8 &&
		       sizeof(struct unwind_target) == 8 && sizeof(struct symd_segment) == 40,
	       "on disk");

struct unwind_part {
	struct address_map map;
	struct table rows;    /* one field: the index of a rule and of its shortcut */
	struct table buckets; /* one field: the bucket of the map in which a row starts */
	const struct rule_shortcut *shortcuts;
	const struct stored_rule *rules;
	const struct symd_register_rule *registers;
	const struct symd_segment *segments;
	size_t rule_count;
	size_t register_count;
	size_t segment_count;
	struct bytes expressions;
	struct unwind_target target;
	struct address_map functions; /* a row starts with each FDE; it may have no rows at all */
};

/* For its row in part.c. */
void unwind_part_open(void *contents, struct part_reader *reader);
int unwind_part_validate(const void *contents, struct symd_error *err);

static inline uint32_t unwind_part_row_rule(const struct unwind_part *part, uint32_t row)
{
	return table_get32(&part->rows, row, 0);
}

/* The range of `row`, which `probe` found. The last row's end is given as UINT64_MAX. Validation
 * does not promise that it holds the address, so a loop over rows must check that it advances. */
static inline void unwind_part_row_bounds(const struct unwind_part *part,
					  struct address_probe probe, uint32_t row,
					  uint64_t *ret_start, uint64_t *ret_end)
{
	uint32_t next = MIN(row + 1, part->map.row_count - 1);
	address_map_bounds_by_buckets(&part->map, probe, row, table_get32(&part->buckets, row, 0),
				      table_get32(&part->buckets, next, 0), ret_start, ret_end);
}

/* The index of the rule at `elf_addr`. */
static inline uint32_t unwind_part_find(const struct unwind_part *part, uint64_t elf_addr)
{
	return unwind_part_row_rule(part, address_map_find(&part->map, elf_addr));
}

static inline struct symd_rule unwind_part_rule(const struct unwind_part *part, uint32_t index)
{
	const struct stored_rule *stored = &part->rules[index];
	return (struct symd_rule){
		.cfa = stored->cfa,
		.registers = part->registers + stored->first_register,
		.expressions = part->expressions.data,
		.register_count = stored->register_count,
		.return_column = stored->return_column,
		.flags = stored->flags,
		.source = stored->source,
	};
}

/* Where the FDE that holds `elf_addr` starts; SYMD_NO_ADDRESS if the part does not say. */
uint64_t unwind_part_function_start(const struct unwind_part *part, uint64_t elf_addr);

/* NULL if the rule says nothing of that register. */
const struct symd_register_rule *unwind_rule_column(const struct symd_rule *rule, unsigned column);

/* Whether `rule` is of a known kind, with its expression within `expression_bytes`. */
bool register_rule_is_sound(const struct symd_register_rule *rule, size_t expression_bytes);

struct unwind_row {
	uint64_t start;
	uint64_t end; /* UINT64_MAX for the last row */
	uint32_t rule;
};

struct unwind_row unwind_part_row_at(const struct unwind_part *part, uint64_t elf_addr);

/* ---- The calls part, which a scan of a stack needs ---- */

#define CHUNK_RETURN_ADDRESSES "returns"

struct calls_part {
	const uint64_t *return_addrs; /* ascending; none if the binary could not be decoded */
	size_t count;
};

/* For its row in part.c. */
void calls_part_open(void *contents, struct part_reader *reader);
int calls_part_validate(const void *contents, struct symd_error *err);
