/* Collects the rows of an unwind part in address order, and stores each distinct rule once. Rules
 * are numbered as they first appear, so a part's bytes depend on nothing but its rows. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "unwind/arch.h"

struct unwind_builder {
	const struct arch *arch; /* NULL if stacks of this machine cannot be walked */
	ARRAY(uint64_t) starts;
	ARRAY(uint32_t) row_rules;
	struct interner rules;
	struct buffer shortcuts;
	struct buffer registers;
	struct interner expressions;
	struct interner lists;      /* each distinct list of register rules */
	struct int_map list_places; /* from its offset in `lists` to its end in `registers` */
	bool failed;
};

/* Begins with one row, which has no rule. */
void unwind_builder_init(struct unwind_builder *builder, const struct arch *arch);
void unwind_builder_clear(struct unwind_builder *builder);

/* From `start` on, `rule` holds; NULL is no rule. `start` is at least that of the row before, which
 * is replaced if they are equal. A failure sticks, and is passed on to the writer. */
void unwind_builder_add(struct unwind_builder *builder, uint64_t start,
			const struct symd_rule *rule);

void unwind_builder_write(const struct unwind_builder *builder, struct part_writer *writer);
