/* Where the processes of a recording have one binary's code. */
#pragma once

#include "autofdo/input.h"
#include "base/hash.h"
#include "perf/perf_data.h"

/* The ELF address of whatever is not the binary's code. */
#define ELSEWHERE UINT64_MAX

struct placement {
	const struct input *input;
	const struct perf_facts *facts;

	bool found; /* some process had the binary */
	/* Why a file of its name was not taken for it, if there was one. */
	struct symd_error near_miss;

	/* Only for the processes that map it. A mapping's file offset is its ELF address. */
	ARRAY(struct symd_space *) spaces;
	struct int_map positions; /* plus 1, by pid plus 1 */
};

void placement_clear(struct placement *placement);

/* Takes note of a mapping, a fork or an exec. */
int placement_follow(struct placement *placement, const struct perf_record *record,
		     struct symd_error *err);

/* What a process sees: its own space, or else the kernel's. NULL if neither has the binary. */
const struct symd_space *placement_space(const struct placement *placement, uint32_t pid);

static inline uint64_t elf_addr_in(const struct symd_space *space, uint64_t runtime_addr)
{
	const struct symd_mapping *mapping = symd_space_find(space, runtime_addr);
	return mapping ? runtime_addr - mapping->start + mapping->file_offset : ELSEWHERE;
}
