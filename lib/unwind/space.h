/* Where a process has its code, and the rules for it. */
#pragma once

#include "index/index.h"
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
	bool lacks_binary; /* the part is of a debug file alone, so code without a rule may have one
			    */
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

/* Gives a mapping of code, which starts at `elf_addr`, the rules of `module`. It becomes
 * MAPPING_UNAVAILABLE if there are none, they are another machine's, or that is SYMD_NO_ADDRESS. */
static inline void code_mapping_attach(struct code_mapping *mapping, const struct arch *arch,
				       const struct symd_module *module, uint64_t elf_addr)
{
	const struct part *part = module->parts[PART_UNWIND];
	bool fits =
		part && arch_of_target(&part->unwind.target) == arch && elf_addr != SYMD_NO_ADDRESS;
	mapping->kind = fits ? MAPPING_READY : MAPPING_UNAVAILABLE;
	mapping->part = fits ? &part->unwind : NULL;
	mapping->lacks_binary = fits && !(part->header->inputs & INPUT_BINARY);
	mapping->bias = mapping->start - elf_addr;
}
