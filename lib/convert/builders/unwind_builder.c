#include "convert/builders/unwind_builder.h"

#include <assert.h>

/* How far below the CFA the register is saved; 0 unless a shortcut can say so. */
static uint16_t saved_depth(const struct arch *arch, const struct symd_register_rule *rule)
{
	bool fits = rule && rule->recovery == SYMD_AT_OFFSET && rule->operand <= -arch->word_size &&
		    rule->operand >= -UINT16_MAX;
	return fits ? (uint16_t)-rule->operand : 0;
}

static struct rule_shortcut shortcut_of(const struct arch *arch, const struct symd_rule *rule)
{
	const struct rule_shortcut none = {.kind = SHORTCUT_NONE};
	if (!arch || (rule->flags & SYMD_SIGNAL_FRAME))
		return none;

	const struct symd_register_rule *cfa = &rule->cfa;
	const struct symd_register_rule *fp = unwind_rule_column(rule, arch->fp);
	const struct symd_register_rule *ra = unwind_rule_column(rule, rule->return_column);
	if (ra && ra->recovery == SYMD_UNDEFINED)
		return (struct rule_shortcut){.kind = SHORTCUT_OUTERMOST};

	/* The walker checks where such a rule leads. */
	if (rule->source == SYMD_FROM_BREAKPAD)
		return none;

	bool cfa_fits = cfa->recovery == SYMD_OFFSET && cfa->operand >= 0 &&
			cfa->operand <= UINT16_MAX &&
			(cfa->column == arch->sp || cfa->column == arch->fp);
	bool fp_fits = !fp || fp->recovery == SYMD_SAME_VALUE || saved_depth(arch, fp);
	bool ra_fits = saved_depth(arch, ra) && rule->return_column != arch->fp;
	if (!cfa_fits || !fp_fits || !ra_fits || unwind_rule_column(rule, arch->sp))
		return none;
	return (struct rule_shortcut){
		.kind = cfa->column == arch->sp ? SHORTCUT_FROM_SP : SHORTCUT_FROM_FP,
		.signed_return = (rule->flags & SYMD_SIGNED_RETURN) || arch->mode_bits,
		.cfa_offset = (uint16_t)cfa->operand,
		.return_depth = saved_depth(arch, ra),
		.fp_depth = saved_depth(arch, fp),
	};
}

/* Moves the expression, if there is one, into the part. */
static struct symd_register_rule adopt(struct unwind_builder *builder,
				       struct symd_register_rule rule, const uint8_t *expressions)
{
	if (UNLIKELY(register_rule_has_expression(&rule)))
		rule.operand = intern_string(&builder->expressions,
					     (const char *)expressions + rule.operand,
					     rule.expression_size);
	return rule;
}

/* Returns the index of the list's first entry. */
static uint64_t add_registers(struct unwind_builder *builder, const struct symd_rule *rule)
{
	struct symd_register_rule list[UNWIND_MAX_COLUMNS];
	size_t size = rule->register_count * sizeof(*list);
	if (size == 0)
		return 0;
	for (size_t i = 0; i < rule->register_count; i++)
		list[i] = adopt(builder, rule->registers[i], rule->expressions);

	uint32_t key = intern_string(&builder->lists, (const char *)list, size);
	uint64_t *end = key ? int_map_at(&builder->list_places, key) : NULL;
	if (!end) {
		builder->failed = true;
		return 0;
	}
	if (*end == 0) {
		buffer_append(&builder->registers, list, size);
		*end = builder->registers.size;
	}
	return (*end - size) / sizeof(*list);
}

static uint32_t add_rule(struct unwind_builder *builder, const struct symd_rule *rule)
{
	struct stored_rule stored = {
		.cfa = adopt(builder, rule->cfa, rule->expressions),
		.first_register = add_registers(builder, rule),
		.register_count = rule->register_count,
		.return_column = rule->return_column,
		.flags = rule->flags,
		.source = rule->source,
	};
	uint32_t known = builder->rules.count;
	uint32_t index = intern_record(&builder->rules, &stored, sizeof(stored));
	if (builder->rules.count > known) {
		struct rule_shortcut shortcut = shortcut_of(builder->arch, rule);
		buffer_append(&builder->shortcuts, &shortcut, sizeof(shortcut));
	}
	return index;
}

void unwind_builder_init(struct unwind_builder *builder, const struct arch *arch)
{
	*builder = (struct unwind_builder){.arch = arch};
	add_rule(builder, &(struct symd_rule){.source = RULE_SOURCE_NONE});
	unwind_builder_add(builder, 0, NULL);
}

void unwind_builder_clear(struct unwind_builder *builder)
{
	free(builder->starts.items);
	free(builder->row_rules.items);
	interner_clear(&builder->rules);
	buffer_clear(&builder->shortcuts);
	buffer_clear(&builder->registers);
	interner_clear(&builder->expressions);
	interner_clear(&builder->lists);
	int_map_clear(&builder->list_places);
}

void unwind_builder_add(struct unwind_builder *builder, uint64_t start,
			const struct symd_rule *rule)
{
	uint32_t index = rule ? add_rule(builder, rule) : UNWIND_NO_RULE;
	if (builder->failed)
		return;

	assert(builder->starts.count == 0 || start >= *array_last(&builder->starts));
	if (builder->starts.count && start == *array_last(&builder->starts)) {
		builder->starts.count--;
		builder->row_rules.count--;
	}
	if (builder->starts.count && index == *array_last(&builder->row_rules))
		return;
	builder->failed =
		!array_push(&builder->starts, start) || !array_push(&builder->row_rules, index);
}

void unwind_builder_write(const struct unwind_builder *builder, struct part_writer *writer)
{
	size_t count = builder->starts.count;
	AUTO_FREE uint32_t *buckets = calloc(count + 1, sizeof(*buckets));
	if (builder->failed || !buckets) {
		part_writer_fail(writer, -ENOMEM);
		return;
	}
	address_map_write(writer, CHUNK_UNWIND_MAP, builder->starts.items, count, buckets);
	table_write32(writer, CHUNK_UNWIND_ROWS, builder->row_rules.items, count, 1);
	table_write32(writer, CHUNK_UNWIND_BUCKETS, buckets, count, 1);
	part_writer_add_buffer(writer, CHUNK_UNWIND_SHORTCUTS, &builder->shortcuts);
	part_writer_add_buffer(writer, CHUNK_UNWIND_RULES, &builder->rules.data);
	part_writer_add_buffer(writer, CHUNK_UNWIND_REGISTERS, &builder->registers);
	part_writer_add_buffer(writer, CHUNK_UNWIND_EXPRESSIONS, &builder->expressions.data);
}
