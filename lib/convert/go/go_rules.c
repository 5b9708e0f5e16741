#include "convert/go/go.h"
#include "convert/go/go_function.h"
#include "convert/unwind/stubs.h"

/* These move to the thread's own stack, but their CFI goes on as if they had not, and so leads to
 * whatever an old call left there. They get no rule; but mcall() never comes back to its goroutine,
 * so it ends the stack. */
static const struct stack_switch {
	const char *name;
	bool is_outermost;
} switches[] = {
	{"runtime.mcall", true},       {"runtime.systemstack", false}, {"runtime.morestack", false},
	{"runtime.asmcgocall", false}, {"runtime.nanotime1", false},   {"time.now", false},
	{"runtime.walltime", false},
};

static bool list_switches(const struct rule_job *job, UNUSED void *state, span_array *spans)
{
	struct go_table table;
	if (!job->arch || !go_table_expected(job->binary) ||
	    go_table_open(job->binary, &table, NULL) < 0)
		return true;

	for (size_t i = 0; i < table.function_count; i++) {
		struct go_function function;
		if (!go_function_read(&table, i, &function))
			continue;
		for (size_t k = 0; k < COUNT_OF(switches); k++)
			if (strcmp(function.name, switches[k].name) == 0 &&
			    !claim_range(spans, function.elf_addr,
					 function.elf_addr + function.room, RANK_OVER_CFI, k))
				return false;
	}
	return true;
}

static void add_switch_rows(const struct rule_job *job, UNUSED void *state, const struct span *span,
			    struct unwind_builder *builder)
{
	if (switches[span->value].is_outermost)
		stubs_add_outermost_row(job->arch, span->start, builder);
}

const struct rule_source go_rules = {.list = list_switches, .add_rows = add_switch_rows};
