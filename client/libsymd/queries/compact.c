/* The compact table. It is made here from the list of rules, however that was fetched. */
#include "unwind/compact.h"
#include "libsymd/queries/query.h"

_Static_assert(sizeof(struct symd_compact_row) == 16, "it is frozen, and has no padding");

/* Rules that differ only in other registers come to one row. */
static void add_row(struct symd_compact_row *rows, size_t *count, uint64_t start,
		    struct symd_compact_row row)
{
	if (*count) {
		row.start = rows[*count - 1].start;
		if (memcmp(&row, &rows[*count - 1], sizeof(row)) == 0)
			return;
	}
	row.start = (uint32_t)start;
	rows[(*count)++] = row;
}

/* `rows` has room for two for each rule. Gives how many there are. */
static size_t fill_rows(const struct arch *arch, const struct symd_rule_answer *rules,
			size_t rule_count, struct symd_compact_row *rows)
{
	const struct symd_compact_row gap = {.kind = SYMD_COMPACT_NO_RULE};
	uint64_t base = rules[0].start;
	size_t count = 0;
	for (size_t i = 0; i < rule_count; i++) {
		add_row(rows, &count, rules[i].start - base, compact_rule(arch, rules[i].rule));
		if (i + 1 == rule_count || rules[i + 1].start != rules[i].end)
			add_row(rows, &count, rules[i].end - base, gap);
	}
	return count;
}

int symd_compact_rules(struct symd_module *module, struct symd_result *result,
		       struct symd_compact_table *ret, struct symd_error *err)
{
	static const struct symd_compact_row only_gap = {.kind = SYMD_COMPACT_NO_RULE};
	const struct symd_rule_answer *rules;
	size_t count;
	*ret = (struct symd_compact_table){.rows = &only_gap, .count = 1};
	int r = symd_list_rules(module, result, &rules, &count, err);
	if (r < 0 || count == 0)
		return r;

	const char *name = module_name(client_module_of(module));
	const struct arch *arch = arch_find(rules[0].rule->machine);
	if (!arch)
		return fail(err, ENOTSUP, "%s is for a machine whose stacks cannot be walked",
			    name);
	if (rules[count - 1].end - rules[0].start > UINT32_MAX)
		return fail(err, EOVERFLOW, "the code of %s spans more than 4 GiB", name);

	struct symd_compact_row *rows = arena_array(&result->arena, count, 2 * sizeof(*rows));
	if (!rows)
		return fail_memory(err, "making a compact table");
	*ret = (struct symd_compact_table){
		.rows = rows, .count = fill_rows(arch, rules, count, rows), .base = rules[0].start};
	return 0;
}
