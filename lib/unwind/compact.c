#include "unwind/compact.h"

#include <dwarf.h>

#include "unwind/expression.h"

/* In a pattern, an operand that the match gives back. */
#define ANY UINT64_MAX

static const struct symd_compact_row unfit = {.kind = SYMD_COMPACT_UNFIT};

static bool fits_16(int64_t value)
{
	return value >= INT16_MIN && value <= INT16_MAX;
}

static bool fits_32(int64_t value)
{
	return value >= INT32_MIN && value <= INT32_MAX;
}

/* Whether the expression of `entry` is those instructions. `operands` gets each one's own. */
static bool matches(const struct symd_rule *rule, const struct symd_register_rule *entry,
		    const struct instruction *pattern, size_t count, int64_t *operands)
{
	if (!entry->expression_size)
		return false;
	struct bytes code = bytes_of(rule->expressions + entry->operand, entry->expression_size);
	struct cursor c = cursor_over(code, false);
	for (size_t i = 0; i < count; i++) {
		struct instruction found = instruction_decode(&c);
		if (found.opcode != pattern[i].opcode || found.column != pattern[i].column ||
		    (pattern[i].operand != ANY && found.operand != pattern[i].operand))
			return false;
		operands[i] = (int64_t)found.operand;
	}
	return !c.overrun && !cursor_left(&c);
}

/* ---- Ordinary frames ---- */

/* GNU's linkers cover all of an x86 PLT with one expression: each entry pushes a word part way. */
static struct symd_compact_row plt_cfa(const struct arch *arch, const struct symd_rule *rule)
{
	const struct instruction pattern[] = {
		{DW_OP_bregx, arch->sp, ANY},
		{DW_OP_bregx, arch->pc_column, 0},
		{DW_OP_consts, .operand = 15},
		{.opcode = DW_OP_and},
		{DW_OP_consts, .operand = ANY},
		{.opcode = DW_OP_ge},
		{DW_OP_consts, .operand = trailing_zeros(arch->word_size)},
		{.opcode = DW_OP_shl},
		{.opcode = DW_OP_plus},
	};
	int64_t operands[COUNT_OF(pattern)];
	if (!matches(rule, &rule->cfa, pattern, COUNT_OF(pattern), operands))
		return unfit;

	int64_t offset = operands[0], pushed_from = operands[4];
	if (!fits_32(offset) || pushed_from < 0 || pushed_from > 15)
		return unfit;
	return (struct symd_compact_row){.kind = SYMD_COMPACT_PLT,
					 .cfa_offset = (int32_t)offset,
					 .operand = (int16_t)pushed_from};
}

static struct symd_compact_row plain_cfa(const struct arch *arch, const struct symd_rule *rule)
{
	const struct symd_register_rule *cfa = &rule->cfa;
	if (cfa->recovery != SYMD_OFFSET || !fits_32(cfa->operand) ||
	    (cfa->column != arch->sp && cfa->column != arch->fp))
		return unfit;
	return (struct symd_compact_row){
		.kind = cfa->column == arch->sp ? SYMD_COMPACT_FROM_SP : SYMD_COMPACT_FROM_FP,
		.cfa_offset = (int32_t)cfa->operand,
	};
}

/* Where a register is saved, or 0 if its value is still in `home`. False if neither is so. */
static bool find_slot(const struct symd_rule *rule, unsigned column, unsigned home, int16_t *ret)
{
	const struct symd_register_rule *entry = unwind_rule_column(rule, column);
	*ret = 0;
	if (home != ARCH_NO_REGISTER && (!entry || entry->recovery == SYMD_SAME_VALUE))
		return column == home;
	if (!entry || entry->recovery != SYMD_AT_OFFSET || !fits_16(entry->operand))
		return false;
	*ret = (int16_t)entry->operand;
	return *ret != 0;
}

static bool sp_is_cfa(const struct arch *arch, const struct symd_rule *rule)
{
	const struct symd_register_rule *sp = unwind_rule_column(rule, arch->sp);
	return !sp || sp->recovery == SYMD_UNDEFINED ||
	       (sp->recovery == SYMD_OFFSET && sp->operand == 0);
}

static struct symd_compact_row ordinary_row(const struct arch *arch, const struct symd_rule *rule)
{
	struct symd_compact_row row =
		rule->cfa.recovery == SYMD_EXPRESSION ? plt_cfa(arch, rule) : plain_cfa(arch, rule);
	if (row.kind == SYMD_COMPACT_UNFIT || !sp_is_cfa(arch, rule) ||
	    !find_slot(rule, rule->return_column, arch->link, &row.return_offset))
		return unfit;
	if (!find_slot(rule, arch->fp, arch->fp, &row.fp_offset) || rule->return_column == arch->fp)
		row.flags |= SYMD_COMPACT_FP_LOST;
	return row;
}

/* ---- Signal frames, where the kernel has saved every register above the stack pointer ---- */

/* How far above. glibc says so by expressions, and others by offsets from the CFA. */
static bool find_context_slot(const struct arch *arch, const struct symd_rule *rule,
			      unsigned column, int64_t *ret)
{
	const struct symd_register_rule *entry = unwind_rule_column(rule, column);
	const struct instruction from_sp = {DW_OP_bregx, arch->sp, ANY};
	if (entry && entry->recovery == SYMD_AT_EXPRESSION)
		return matches(rule, entry, &from_sp, 1, ret) && fits_16(*ret);

	struct symd_compact_row cfa = plain_cfa(arch, rule);
	if (!entry || entry->recovery != SYMD_AT_OFFSET || !fits_16(entry->operand) ||
	    cfa.kind != SYMD_COMPACT_FROM_SP)
		return false;
	*ret = cfa.cfa_offset + entry->operand;
	return fits_16(*ret);
}

/* Likewise, but from the slot of the stack pointer, which is the row's `cfa_offset`. */
static bool find_saved(const struct arch *arch, const struct symd_rule *rule, unsigned column,
		       int64_t sp_slot, int16_t *ret)
{
	int64_t slot;
	if (!find_context_slot(arch, rule, column, &slot) || !fits_16(slot - sp_slot))
		return false;
	*ret = (int16_t)(slot - sp_slot);
	return *ret != 0;
}

static struct symd_compact_row signal_row(const struct arch *arch, const struct symd_rule *rule)
{
	struct symd_compact_row row = {.kind = SYMD_COMPACT_SIGNAL};
	int64_t sp_slot;
	if (!find_context_slot(arch, rule, arch->sp, &sp_slot) ||
	    !find_saved(arch, rule, rule->return_column, sp_slot, &row.return_offset) ||
	    !find_saved(arch, rule, arch->fp, sp_slot, &row.fp_offset))
		return unfit;
	if (arch->link != ARCH_NO_REGISTER &&
	    !find_saved(arch, rule, arch->link, sp_slot, &row.operand))
		return unfit;
	row.cfa_offset = (int32_t)sp_slot;
	return row;
}

struct symd_compact_row compact_rule(const struct arch *arch, const struct symd_rule *rule)
{
	const struct symd_register_rule *ra = unwind_rule_column(rule, rule->return_column);
	if (ra && ra->recovery == SYMD_UNDEFINED)
		return (struct symd_compact_row){.kind = SYMD_COMPACT_OUTERMOST};

	bool is_trampoline =
		(rule->flags & (SYMD_SIGNAL_FRAME | SYMD_INJECTED_CALL)) == SYMD_SIGNAL_FRAME;
	struct symd_compact_row row =
		is_trampoline ? signal_row(arch, rule) : ordinary_row(arch, rule);
	if (row.kind == SYMD_COMPACT_UNFIT)
		return unfit;
	if (rule->flags & SYMD_SIGNAL_FRAME)
		row.flags |= SYMD_COMPACT_INTERRUPTED;
	if (rule->flags & SYMD_SIGNED_RETURN)
		row.flags |= SYMD_COMPACT_SIGNED_RETURN;
	return row;
}
