/* Where a process has its code, and the rules for it. */
#pragma once

#include "index/index.h"
#include "unwind/arch.h"

#define NO_MAPPING UINT32_MAX

typedef ARRAY(struct symd_mapping) mapping_array;

enum mapping_kind {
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
	const struct code_mapping *mappings; /* ascending and disjoint, unless... */
	size_t mapping_count;
	/* ...this stands for code_space_find(). It may add mappings, but changes none. */
	uint32_t (*find_mapping)(void *context, uint64_t runtime_addr);
	uint64_t code_end; /* with `find_mapping`: where the highest code ends, or 0 */

	/* For a MAPPING_DEFERRED. The rule must last until the next call. False if the module's
	 * rules cannot be had. */
	bool (*find_rule)(void *context, uint32_t mapping, uint64_t runtime_addr,
			  struct symd_rule *ret);
	/* For a MAPPING_ANONYMOUS. It may be NULL, and gives NULL for code that has no rule. */
	const struct symd_rule *(*find_jit_rule)(void *context, uint64_t runtime_addr);
	void *context;

	/* For a shortcut_memo that outlasts a batch: not 0, and never that of another space. */
	uint64_t serial;
};

/* The index of the mapping that holds the address, or NO_MAPPING. */
static inline uint32_t code_space_find(const struct code_space *space, uint64_t runtime_addr)
{
	if (space->find_mapping)
		return space->find_mapping(space->context, runtime_addr);
	size_t count = count_keys_up_to(space->mappings, space->mapping_count,
					sizeof(*space->mappings), runtime_addr);
	return count && runtime_addr < space->mappings[count - 1].end ? (uint32_t)count - 1
								      : NO_MAPPING;
}

/* Where the highest code ends, or 0. */
static inline uint64_t code_space_end(const struct code_space *space)
{
	if (space->find_mapping)
		return space->code_end;
	return space->mapping_count ? space->mappings[space->mapping_count - 1].end : 0;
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
