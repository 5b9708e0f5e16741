#include "index/unwind.h"

static void open_row_table(struct table *table, const struct address_map *map,
			   struct part_reader *reader, const char *id)
{
	table_open(table, reader, id);
	part_reader_require(reader, table->count == map->row_count, id,
			    "its count differs from the map's");
}

void unwind_part_open(void *contents, struct part_reader *reader)
{
	struct unwind_part *part = contents;
	const void *target = part_reader_struct(reader, CHUNK_UNWIND_TARGET, sizeof(part->target));
	if (!reader->failure)
		memcpy(&part->target, target, sizeof(part->target));
	part->segments = part_reader_array(reader, CHUNK_SEGMENTS, sizeof(*part->segments),
					   &part->segment_count);

	size_t shortcut_count;
	part->expressions = container_chunk(reader->container, CHUNK_UNWIND_EXPRESSIONS);
	part->rules = part_reader_array(reader, CHUNK_UNWIND_RULES, sizeof(*part->rules),
					&part->rule_count);
	part->registers = part_reader_array(reader, CHUNK_UNWIND_REGISTERS,
					    sizeof(*part->registers), &part->register_count);
	part->shortcuts = part_reader_array(reader, CHUNK_UNWIND_SHORTCUTS,
					    sizeof(*part->shortcuts), &shortcut_count);
	part_reader_require(reader, shortcut_count == part->rule_count, CHUNK_UNWIND_SHORTCUTS,
			    "there is not one for each rule");

	address_map_open(&part->map, reader, CHUNK_UNWIND_MAP);
	open_row_table(&part->rows, &part->map, reader, CHUNK_UNWIND_ROWS);
	open_row_table(&part->buckets, &part->map, reader, CHUNK_UNWIND_BUCKETS);
	part->functions = (struct address_map){0};
	if (container_chunk(reader->container, CHUNK_UNWIND_FUNCTIONS).size)
		address_map_open(&part->functions, reader, CHUNK_UNWIND_FUNCTIONS);
}

bool register_rule_is_sound(const struct symd_register_rule *rule, size_t expression_bytes)
{
	if (!register_rule_has_expression(rule))
		return rule->recovery < RECOVERY_COUNT;
	return bytes_hold(bytes_of(NULL, expression_bytes), (uint64_t)rule->operand,
			  rule->expression_size);
}

int unwind_part_validate(const void *contents, struct symd_error *err)
{
	const struct unwind_part *part = contents;
	int r = address_map_validate(&part->map, CHUNK_UNWIND_MAP, err);
	if (r == 0 && part->functions.row_count)
		r = address_map_validate(&part->functions, CHUNK_UNWIND_FUNCTIONS, err);
	if (r < 0)
		return r;

	for (size_t i = 0; i < part->rule_count; i++) {
		const struct stored_rule *rule = &part->rules[i];
		if (rule->register_count > UNWIND_MAX_COLUMNS ||
		    !bytes_hold(bytes_of(NULL, part->register_count), rule->first_register,
				rule->register_count))
			return fail_damaged(err, CHUNK_UNWIND_RULES,
					    "a rule's registers do not exist");
		if (!register_rule_is_sound(&rule->cfa, part->expressions.size))
			return fail_damaged(err, CHUNK_UNWIND_RULES, "a rule's CFA is malformed");
		if (rule->source >= RULE_SOURCE_COUNT)
			return fail_damaged(err, CHUNK_UNWIND_RULES, "a rule's source is unknown");
	}
	for (size_t i = 0; i < part->register_count; i++)
		if (!register_rule_is_sound(&part->registers[i], part->expressions.size))
			return fail_damaged(err, CHUNK_UNWIND_REGISTERS, "a rule is malformed");
	if (!table_all_below(&part->rows, 0, part->rule_count))
		return fail_damaged(err, CHUNK_UNWIND_ROWS, "a row's rule does not exist");
	return 0;
}

uint64_t unwind_part_function_start(const struct unwind_part *part, uint64_t elf_addr)
{
	const struct address_map *map = &part->functions;
	uint16_t source = part->rules[unwind_part_find(part, elf_addr)].source;
	if (!map->row_count || (source != SYMD_FROM_EH_FRAME && source != SYMD_FROM_DEBUG_FRAME))
		return SYMD_NO_ADDRESS;

	uint64_t start, end;
	struct address_probe probe = address_map_begin(map, elf_addr);
	address_map_bounds(map, probe, address_map_finish(map, probe), &start, &end);
	return start;
}

const struct symd_register_rule *unwind_rule_column(const struct symd_rule *rule, unsigned column)
{
	/* The return address is what is most asked for, and on x86 it comes last. */
	for (size_t i = rule->register_count; i > 0; i--)
		if (rule->registers[i - 1].column == column)
			return &rule->registers[i - 1];
	return NULL;
}

struct unwind_row unwind_part_row_at(const struct unwind_part *part, uint64_t elf_addr)
{
	struct address_probe probe = address_map_begin(&part->map, elf_addr);
	uint32_t index = address_map_finish(&part->map, probe);
	struct unwind_row row = {.rule = unwind_part_row_rule(part, index)};
	unwind_part_row_bounds(part, probe, index, &row.start, &row.end);
	return row;
}

void calls_part_open(void *contents, struct part_reader *reader)
{
	struct calls_part *part = contents;
	part->return_addrs = part_reader_array(reader, CHUNK_RETURN_ADDRESSES,
					       sizeof(*part->return_addrs), &part->count);
}

int calls_part_validate(const void *contents, struct symd_error *err)
{
	const struct calls_part *part = contents;
	for (size_t i = 1; i < part->count; i++)
		if (part->return_addrs[i] < part->return_addrs[i - 1])
			return fail_damaged(err, CHUNK_RETURN_ADDRESSES, "it is out of order");
	return 0;
}
