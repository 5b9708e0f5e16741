/* Batches of addresses to unwind rules. The daemon and mapped clients both run this. */
#pragma once

#include "index/index.h"
#include "unwind/step.h"

/* The reason that goes with STATUS_NEEDS_FILE when there is a part. */
#define RULES_LACK_BINARY "only the debug file has been seen, and this needs the binary"

struct found_rule {
	const struct unwind_part *part; /* NULL unless the status is OK */
	uint32_t rule;                  /* its index in the part */
	uint32_t status;                /* enum status */
	uint64_t start;                 /* the range of ELF addresses over which it holds */
	uint64_t end;
	uint64_t elf_addr;
	const char *reason;
};

/* The same with its rule spelled out. Laid out like struct symd_rule_answer. */
struct rule_answer {
	const struct unwind_rule *rule; /* or NULL */
	uint64_t start;
	uint64_t end;
	uint64_t elf_addr;
	const char *reason;
	uint32_t status; /* enum status */
};

/* Fills in `count` of `found`. They borrow from the queries' indexes. */
void index_find_rules(const struct query *queries, size_t count, struct found_rule *found);

/* The reason that goes with a status that was found elsewhere in the same index, or NULL. */
const char *rules_reason(const struct index *index, enum status status);

/* For one whose rule is not UNWIND_NO_RULE. */
static inline struct unwind_rule found_rule_view(const struct found_rule *found)
{
	struct unwind_rule rule = unwind_part_rule(found->part, found->rule);
	rule.machine = arch_of_target(&found->part->target) ? found->part->target.machine : 0;
	return rule;
}

/* Takes unwind_single_step() by what a lookup gave: a status, and a rule or NULL. The thread needs
 * only its registers and memory. */
enum stop step_by_answer(struct thread *thread, enum status status, const struct unwind_rule *rule,
			 unsigned address_bits);
