/* The Registers and StackCopies messages, for the requests that have them. */
#pragma once

#include "daemon/requests/json_reader.h"
#include "proto/unwinding.h"
#include "unwind/thread.h"

/* Checks that both, which may be NULL, have an entry for each of `count` items. */
int samples_check(const Symd__Registers *registers, const Symd__StackCopies *stacks, size_t count,
		  struct symd_error *err);

static inline struct symd_memory sample_memory(const Symd__StackCopies *stacks, size_t index)
{
	return (struct symd_memory){.stack_addr = stacks->addresses[index],
				    .stack = stacks->contents[index].data,
				    .stack_size = stacks->contents[index].len};
}

/* The object's "machine", or NULL after a failure. */
const struct arch *read_machine(struct json_reader *reader, json_t *object);

/* Makes both messages, with room for `count` items. False after a failure. */
bool reserve_threads(struct json_reader *reader, size_t count, Symd__Registers **registers,
		     Symd__StackCopies **stacks);

/* Appends the object's "registers" and "stack" to them. */
void read_thread(struct json_reader *reader, json_t *object, const struct arch *arch,
		 Symd__Registers *columns, Symd__StackCopies *stacks);
