/* An unwinder for x86 that has only the compact tables, written from docs/writing-a-profiler.md. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#include "checks.h"

#define COMPACT_MAX_MAPPINGS 64
#define COMPACT_MAX_FRAMES 512

struct compact_space {
	size_t word_size;
	unsigned sp_column;
	unsigned fp_column;
	struct compact_mapping {
		struct symd_range range;
		uint64_t bias;
		struct symd_compact_table table;
		struct symd_result *result;
	} mappings[COMPACT_MAX_MAPPINGS];
	size_t mapping_count;
};

struct compact_stack {
	uint64_t pcs[COMPACT_MAX_FRAMES];
	size_t count;
	bool is_complete;
};

static inline void compact_space_load(struct compact_space *to, const struct symd_space *space)
{
	bool is_i386 = symd_space_machine(space) == EM_386;
	*to = (struct compact_space){.word_size = is_i386 ? 4 : 8,
				     .sp_column = is_i386 ? 4 : 7,
				     .fp_column = is_i386 ? 5 : 6};
	size_t count;
	const struct symd_mapping *mappings = symd_space_mappings(space, &count);
	for (const struct symd_mapping *from = mappings; from < mappings + count; from++) {
		if (!from->module || from->flags & SYMD_NOT_EXECUTABLE)
			continue;
		EXPECT(to->mapping_count < COMPACT_MAX_MAPPINGS);
		struct compact_mapping *mapping = &to->mappings[to->mapping_count++];
		struct symd_error err;
		mapping->range = (struct symd_range){from->start, from->end};
		EXPECT((mapping->result = symd_result_new()));
		MUST(symd_mapping_bias(from, mapping->result, &mapping->bias, &err));
		MUST(symd_compact_rules(from->module, mapping->result, &mapping->table, &err));
	}
}

static inline void compact_space_clear(struct compact_space *space)
{
	for (size_t i = 0; i < space->mapping_count; i++)
		symd_result_free(space->mappings[i].result);
}

static inline struct symd_compact_row compact_find(const struct compact_space *space, uint64_t addr)
{
	for (size_t i = 0; i < space->mapping_count; i++) {
		const struct compact_mapping *mapping = &space->mappings[i];
		if (addr < mapping->range.start || addr >= mapping->range.end)
			continue;
		uint64_t key = addr - mapping->bias - mapping->table.base;
		size_t at = 0;
		for (size_t step = 1 << 24; step; step /= 2)
			if (at + step < mapping->table.count &&
			    mapping->table.rows[at + step].start <= key)
				at += step;
		return mapping->table.rows[at];
	}
	return (struct symd_compact_row){.kind = SYMD_COMPACT_NO_RULE};
}

static inline uint64_t compact_read(const struct compact_space *space,
				    const struct symd_memory *memory, uint64_t addr)
{
	uint64_t word = 0, offset = addr - memory->stack_addr;
	EXPECT(offset < memory->stack_size && memory->stack_size - offset >= space->word_size);
	memcpy(&word, (const char *)memory->stack + offset, space->word_size);
	return word;
}

static inline void compact_walk(const struct compact_space *space,
				const struct symd_registers *registers,
				const struct symd_memory *memory, struct compact_stack *stack)
{
	uint64_t pc = registers->pc;
	uint64_t sp = registers->values[space->sp_column];
	uint64_t fp = registers->values[space->fp_column];
	bool is_exact = true;
	for (stack->count = 0, stack->is_complete = false; !stack->is_complete;) {
		EXPECT(stack->count < COMPACT_MAX_FRAMES);
		stack->pcs[stack->count++] = pc;
		struct symd_compact_row row = compact_find(space, pc - !is_exact);
		stack->is_complete = row.kind == SYMD_COMPACT_OUTERMOST;
		if (row.kind < SYMD_COMPACT_FROM_SP || (row.kind == SYMD_COMPACT_FROM_FP && !fp))
			return;

		uint64_t cfa = (row.kind == SYMD_COMPACT_FROM_FP ? fp : sp) + row.cfa_offset;
		if (row.kind == SYMD_COMPACT_PLT && (int)(pc % 16) >= row.operand)
			cfa += space->word_size;
		if (row.flags & SYMD_COMPACT_FP_LOST)
			fp = 0;
		else if (row.fp_offset && cfa + row.fp_offset >= sp)
			fp = compact_read(space, memory, cfa + row.fp_offset);
		pc = compact_read(space, memory, cfa + row.return_offset);
		sp = row.kind == SYMD_COMPACT_SIGNAL ? compact_read(space, memory, cfa) : cfa;
		is_exact = row.flags & SYMD_COMPACT_INTERRUPTED;
		stack->is_complete = !pc && !is_exact;
	}
}
