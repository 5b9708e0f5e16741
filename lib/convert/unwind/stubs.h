/* Rules for code that often has no CFI, but that its instructions give away: PLT stubs, for which
 * only some linkers write CFI, i386's pc thunks, the trampoline to which a signal handler returns,
 * and a program's entry routine. */
#pragma once

#include "convert/unwind/rule_source.h"

extern const struct rule_source stub_rules;

/* `arch` may be NULL. */
static inline enum rule_rank stubs_sigreturn_rank(const struct arch *arch)
{
	return arch && arch->sigreturn_cfi_is_deficient ? RANK_OVER_CFI : RANK_STUB;
}

/* From `start` on there is no caller. */
void stubs_add_outermost_row(const struct arch *arch, uint64_t start,
			     struct unwind_builder *builder);

/* Ends stacks from the entry point to the end of this gap between rules, if that is short enough to
 * be nothing but the entry routine. The dynamic linker's is such, and calls all constructors. */
void stubs_fill_entry_gap(const struct rule_job *job, uint64_t gap_start, uint64_t gap_end,
			  struct unwind_builder *builder);
