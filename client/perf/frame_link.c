#include "perf/frame_link.h"

#include <elf.h>

#include "base/text.h"

static const struct frame_layout {
	uint32_t machine;
	uint16_t fp_column;
	int64_t word_size;
	/* Compilers move the CFA to the frame pointer once they have set it. */
	bool cfa_follows_fp;
} layouts[] = {
	{EM_X86_64, 6, 8, true},
	{EM_386, 5, 4, true},
	{EM_AARCH64, 29, 8, false},
	{EM_RISCV, 8, 8, true},
};

/* Few C libraries keep frame pointers, so a chain that gets this far is as whole as any. */
static bool starts_a_thread(const char *function)
{
	return strcmp(function, "main") == 0 || strcmp(function, "start_thread") == 0 ||
	       starts_with(function, "__libc_start_");
}

static const struct symd_register_rule *rule_of(const struct symd_rule *rule, uint16_t column)
{
	for (size_t i = 0; i < rule->register_count; i++)
		if (rule->registers[i].column == column)
			return &rule->registers[i];
	return NULL;
}

static bool has_frame_record(const struct frame_layout *layout, const struct symd_rule *rule)
{
	const struct symd_register_rule *fp = rule_of(rule, layout->fp_column);
	const struct symd_register_rule *ra = rule_of(rule, rule->return_column);
	if (!fp || !ra || rule->flags & SYMD_SIGNAL_FRAME)
		return false;
	if (fp->recovery == SYMD_AT_EXPRESSION) /* a realigned stack */
		return true;
	if (layout->cfa_follows_fp && rule->source != SYMD_FROM_CODE)
		return rule->cfa.recovery == SYMD_OFFSET && rule->cfa.column == layout->fp_column;
	return fp->recovery == SYMD_AT_OFFSET && ra->recovery == SYMD_AT_OFFSET &&
	       (uint64_t)ra->operand - (uint64_t)fp->operand == (uint64_t)layout->word_size;
}

enum frame_link frame_link_of(const struct symd_rule *rule, const char *function)
{
	const struct symd_register_rule *ra = rule ? rule_of(rule, rule->return_column) : NULL;
	if (starts_a_thread(function) || (ra && ra->recovery == SYMD_UNDEFINED))
		return LINK_OUTERMOST;
	if (!rule || rule->flags & SYMD_STACK_SWITCH)
		return LINK_UNKNOWN;
	for (size_t i = 0; i < COUNT_OF(layouts); i++)
		if (layouts[i].machine == rule->machine)
			return has_frame_record(&layouts[i], rule) ? LINK_TO_CALLER
								   : LINK_PAST_CALLER;
	return LINK_UNKNOWN;
}
