/* As in symbolize.c, a block of addresses goes through the passes together, and each pass
 * prefetches for the next. */
#include "unwind/rules.h"

#define BLOCK_SIZE 32

static const struct indexed_rule lacks_binary = {.status = SYMD_NEEDS_FILE,
						 .reason = RULES_LACK_BINARY};

static bool has_seen_binary(const struct part *part)
{
	return part->header->inputs & INPUT_BINARY;
}

/* Sets all but the rule and its range, and gives the address to look up. */
static uint64_t resolve(const struct symd_address *address, struct indexed_rule *found)
{
	const struct part *part = address->module->parts[PART_UNWIND];
	*found = (struct indexed_rule){.status = SYMD_OUTSIDE_MODULE};
	if (!part) {
		found->status = index_lacks_part(address->module, &found->reason);
		return 0;
	}

	bool is_offset = address->flags & SYMD_FILE_OFFSET;
	bool is_return_address = address->flags & SYMD_RETURN_ADDRESS;
	uint64_t addr = address->address - is_return_address;
	const struct symd_module *module = address->module;
	if (is_offset && module->segment_count) {
		if (!segments_offset_to_addr(module->segments, module->segment_count, addr, &addr))
			return addr;
		is_offset = false;
	}
	if (is_offset && !has_seen_binary(part)) {
		*found = lacks_binary;
		return addr;
	}

	const struct unwind_part *unwind = &part->unwind;
	bool is_inside = is_offset ? segments_offset_to_addr(unwind->segments,
							     unwind->segment_count, addr, &addr)
				   : segments_hold(unwind->segments, unwind->segment_count, addr);
	if (is_inside)
		*found =
			(struct indexed_rule){.part = unwind, .elf_addr = addr + is_return_address};
	return addr;
}

static void finish(const struct symd_address *address, struct address_probe probe, uint32_t row,
		   struct indexed_rule *found)
{
	found->rule = unwind_part_row_rule(found->part, row);
	if (found->rule != UNWIND_NO_RULE || has_seen_binary(address->module->parts[PART_UNWIND]))
		unwind_part_row_bounds(found->part, probe, row, &found->start, &found->end);
	else
		*found = lacks_binary;
}

static void find_block(const struct symd_address *addresses, size_t count,
		       struct indexed_rule *found)
{
	struct address_probe probes[BLOCK_SIZE];
	uint32_t rows[BLOCK_SIZE];
	uint8_t live[BLOCK_SIZE]; /* the addresses that have a part to search */
	size_t live_count = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t addr = resolve(&addresses[i], &found[i]);
		if (found[i].part) {
			probes[live_count] = address_map_begin(&found[i].part->map, addr);
			live[live_count++] = (uint8_t)i;
		}
	}
	for (size_t i = 0; i < live_count; i++)
		address_map_advance(&found[live[i]].part->map, probes[i]);
	for (size_t i = 0; i < live_count; i++) {
		rows[i] = address_map_finish(&found[live[i]].part->map, probes[i]);
		table_prefetch(&found[live[i]].part->rows, rows[i]);
		table_prefetch(&found[live[i]].part->buckets, rows[i]);
	}
	for (size_t i = 0; i < live_count; i++)
		finish(&addresses[live[i]], probes[i], rows[i], &found[live[i]]);
}

void index_find_rules(const struct symd_address *addresses, size_t count,
		      struct indexed_rule *found)
{
	for (size_t first = 0; first < count; first += BLOCK_SIZE)
		find_block(addresses + first, MIN(count - first, BLOCK_SIZE), found + first);
}

int index_check_all_rules(const struct symd_module *module, struct symd_error *err)
{
	if (module->parts[PART_UNWIND]->header->inputs & (INPUT_BINARY | INPUT_BREAKPAD_CFI))
		return 0;
	return fail(err, ENODATA, "cannot list the unwind rules: " RULES_LACK_BINARY);
}

bool index_next_rule(const struct unwind_part *part, uint64_t elf_addr, struct indexed_rule *ret)
{
	for (;;) {
		struct unwind_row row = unwind_part_row_at(part, elf_addr);
		if (row.end <= elf_addr)
			return false;
		*ret = (struct indexed_rule){.part = part,
					     .rule = row.rule,
					     .start = elf_addr,
					     .end = row.end,
					     .elf_addr = elf_addr};
		if (row.rule != UNWIND_NO_RULE)
			return true;
		elf_addr = row.end;
	}
}

uint64_t index_find_function_start(const struct symd_address *address)
{
	struct indexed_rule found;
	uint64_t elf_addr = resolve(address, &found);
	return found.part ? unwind_part_function_start(found.part, elf_addr) : SYMD_NO_ADDRESS;
}

enum symd_stop step_by_answer(struct thread *thread, enum symd_status status,
			      const struct symd_rule *rule, unsigned address_bits)
{
	thread->arch = rule ? arch_find(rule->machine) : NULL;
	if (thread->arch) {
		thread->signature_mask = signature_mask_for(thread->arch, address_bits);
		return unwind_single_step(thread, rule);
	}
	thread->registers.pc = 0;
	thread->registers.known = 0;
	return status == SYMD_OK ? SYMD_NO_RULE : SYMD_NO_MODULE;
}

const char *rules_reason(const struct symd_module *module, enum symd_status status)
{
	if (status == SYMD_OK || status == SYMD_OUTSIDE_MODULE)
		return NULL;
	if (module->status == status && module->reason)
		return module->reason;
	return status == SYMD_NEEDS_FILE ? RULES_LACK_BINARY : NULL;
}
