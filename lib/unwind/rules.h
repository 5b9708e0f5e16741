/* Batches of addresses to unwind rules. The daemon and mapped clients both run this. */
#pragma once

#include "index/index.h"
#include "unwind/step.h"

/* The reason that goes with SYMD_NEEDS_FILE when there is a part. */
#define RULES_LACK_BINARY "only the debug file has been seen, and this needs the binary"

/* A symd_rule_answer whose rule is still an index, so that a reply can list each rule once. */
struct indexed_rule {
	const struct unwind_part *part; /* NULL unless the status is OK */
	uint32_t rule;                  /* its index in the part */
	uint32_t status;                /* enum symd_status */
	uint64_t start;                 /* the range of ELF addresses over which it holds */
	uint64_t end;
	uint64_t elf_addr;
	const char *reason;
};

/* Fills in `count` of `found`. They borrow from the addresses' modules. */
void index_find_rules(const struct symd_address *addresses, size_t count,
		      struct indexed_rule *found);

/* As symd_find_function_starts() gives it. */
uint64_t index_find_function_start(const struct symd_address *address);

/* The reason that goes with a status that was found elsewhere in the same module, or NULL. */
const char *rules_reason(const struct symd_module *module, enum symd_status status);

/* Fails with ENODATA unless the module's unwind part, which must exist, can have all its rules. */
int index_check_all_rules(const struct symd_module *module, struct symd_error *err);
/* The first range from `elf_addr` on that has a rule. False if there is none. */
bool index_next_rule(const struct unwind_part *part, uint64_t elf_addr, struct indexed_rule *ret);

/* For one whose rule is not UNWIND_NO_RULE. */
static inline struct symd_rule indexed_rule_view(const struct indexed_rule *found)
{
	struct symd_rule rule = unwind_part_rule(found->part, found->rule);
	rule.machine = arch_of_target(&found->part->target) ? found->part->target.machine : 0;
	return rule;
}

/* `rule` is where the answer's rule, if it has one, is put. */
static inline struct symd_rule_answer indexed_rule_answer(const struct indexed_rule *found,
							  struct symd_rule *rule)
{
	bool has_rule = found->rule != UNWIND_NO_RULE;
	if (has_rule)
		*rule = indexed_rule_view(found);
	return (struct symd_rule_answer){
		.rule = has_rule ? rule : NULL,
		.start = found->start,
		.end = found->end,
		.elf_addr = found->elf_addr,
		.reason = found->reason,
		.status = found->status,
	};
}

/* Takes unwind_single_step() by what a lookup gave: a status, and a rule or NULL. The thread needs
 * only its registers and memory. */
enum symd_stop step_by_answer(struct thread *thread, enum symd_status status,
			      const struct symd_rule *rule, unsigned address_bits);
