/* Where a process has its code, and the rules for it. */
#pragma once

#include "unwind/arch.h"

#define NO_MAPPING UINT32_MAX

enum mapping_kind {
	MAPPING_DATA,        /* not executable: to a walk, as if nothing were mapped */
	MAPPING_ANONYMOUS,   /* code of no module, such as a JIT compiler's */
	MAPPING_UNAVAILABLE, /* code of a module whose rules cannot be had */
	MAPPING_DEFERRED,    /* code for whose rules the space is asked */
	MAPPING_READY,       /* code whose rules are in `part` */
};

struct code_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t bias; /* a runtime address less its ELF address */
	const struct unwind_part *part;
	enum mapping_kind kind;
};

struct code_space {
	const struct arch *arch;
	const struct code_mapping *mappings; /* ascending and disjoint */
	size_t mapping_count;

	/* These two are for a MAPPING_DEFERRED. The first may settle it with code_mapping_attach().
	 * If it does not, the second gives each rule, which must last until the next call; or false
	 * if the module's rules cannot be had. */
	void (*attach)(void *context, uint32_t mapping);
	bool (*find_rule)(void *context, uint32_t mapping, uint64_t runtime_addr,
			  struct symd_rule *ret);
	void *context;
};

/* The index of the mapping of code that holds the address, or NO_MAPPING. */
static inline uint32_t code_space_find(const struct code_space *space, uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(space->mappings, space->mapping_count,
					sizeof(*space->mappings), runtime_addr);
	if (count == 0)
		return NO_MAPPING;
	const struct code_mapping *mapping = &space->mappings[count - 1];
	bool is_code = runtime_addr < mapping->end && mapping->kind != MAPPING_DATA;
	return is_code ? (uint32_t)count - 1 : NO_MAPPING;
}

/* The mapping of that index, with its rules if they can be had. */
static inline const struct code_mapping *code_space_open(const struct code_space *space,
							 uint32_t index)
{
	if (UNLIKELY(space->mappings[index].kind == MAPPING_DEFERRED))
		space->attach(space->context, index);
	return &space->mappings[index];
}

/* Gives a mapping of code, which starts at `file_offset` of its binary, that binary's rules. It
 * becomes MAPPING_UNAVAILABLE if `part` is NULL, is another machine's or has no code there. */
static inline void code_mapping_attach(struct code_mapping *mapping, const struct arch *arch,
				       const struct unwind_part *part, uint64_t file_offset)
{
	uint64_t shift = 0;
	bool fits =
		part && arch_of_target(&part->target) == arch &&
		unwind_part_code_shift(part, file_offset, mapping->end - mapping->start, &shift);
	mapping->kind = fits ? MAPPING_READY : MAPPING_UNAVAILABLE;
	mapping->part = fits ? part : NULL;
	mapping->bias = mapping->start - file_offset - shift;
}
