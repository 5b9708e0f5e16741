/* What both ends share of the unwinding messages: mostly, the columns of Registers. */
#pragma once

#include "proto/frame.h"
#include "unwind/arch.h"

/* Room for `count` sets of `each` registers, in `arena`. False when memory ran out. */
static inline bool registers_reserve(Symd__Registers *columns, size_t count, size_t each,
				     struct arena *arena)
{
	*columns = (Symd__Registers)SYMD__REGISTERS__INIT;
	columns->pcs = arena_array(arena, count, sizeof(*columns->pcs));
	columns->known = arena_array(arena, count, sizeof(*columns->known));
	columns->values = arena_array(arena, count * each, sizeof(*columns->values));
	return columns->pcs && columns->known && columns->values;
}

/* Adds a set, with those of its known registers that are in `wanted`. */
static inline void registers_append(Symd__Registers *columns,
				    const struct symd_registers *registers, uint64_t wanted)
{
	uint64_t known = registers->known & wanted;
	uint64_t *value = columns->values + columns->n_values;
	columns->pcs[columns->n_pcs++] = registers->pc;
	columns->known[columns->n_known++] = known;
	for (; known; known &= known - 1)
		*value++ = registers->values[trailing_zeros(known)];
	columns->n_values = (size_t)(value - columns->values);
}

/* Whether `columns`, which may be NULL, hold `count` whole sets. */
static inline bool registers_are_whole(const Symd__Registers *columns, size_t count)
{
	if (!columns)
		return count == 0;

	size_t value_count = 0;
	uint64_t all = 0;
	for (size_t i = 0; i < columns->n_known; i++) {
		value_count += count_bits(columns->known[i]);
		all |= columns->known[i];
	}
	return columns->n_pcs == count && columns->n_known == count &&
	       columns->n_values == value_count && all < REGISTER_BIT(SYMD_MAX_REGISTERS);
}

/* Reads set `index`, whose values start at `*next_value`, and moves that past them. */
static inline void registers_take(const Symd__Registers *columns, size_t index, size_t *next_value,
				  struct symd_registers *ret)
{
	const uint64_t *values = columns->values;
	size_t at = *next_value;
	ret->pc = columns->pcs[index];
	ret->known = columns->known[index];
	for (uint64_t left = ret->known; left; left &= left - 1)
		ret->values[trailing_zeros(left)] = values[at++];
	*next_value = at;
}

/* The values of Spaces.modules that name no build id. */
#define WIRE_ANONYMOUS_CODE UINT32_MAX
#define WIRE_UNKNOWN_MODULE (UINT32_MAX - 1)
/* The most frames in one UnwindStacksReply. */
#define MAX_REPLY_FRAMES (1U << 20)
