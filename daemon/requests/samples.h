/* The Registers and StackCopies messages, for the requests that have them. */
#pragma once

#include "proto/unwinding.h"
#include "unwind/thread.h"

/* Checks that both, which may be NULL, have an entry for each of `count` items. */
static inline int samples_check(const Symd__Registers *registers, const Symd__StackCopies *stacks,
				size_t count, struct symd_error *err)
{
	if (!registers_are_whole(registers, count))
		return fail(
			err, EINVAL,
			"`registers` must have %zu pcs, as many `known` masks of registers below "
			"%d, and a value for each bit of those",
			count, SYMD_MAX_REGISTERS);
	if (stacks ? stacks->n_addresses != count || stacks->n_contents != count : count != 0)
		return fail(err, EINVAL, "`stacks` must have %zu addresses and as many contents",
			    count);
	return 0;
}

static inline struct symd_memory sample_memory(const Symd__StackCopies *stacks, size_t index)
{
	return (struct symd_memory){.stack_addr = stacks->addresses[index],
				    .stack = stacks->contents[index].data,
				    .stack_size = stacks->contents[index].len};
}
