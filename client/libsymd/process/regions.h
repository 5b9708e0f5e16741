/* From the regions of a process, live or in a core, to an address space with its modules open. */
#pragma once

#include "libsymd/modules/locate.h"
#include "libsymd/queries/space.h"
#include "unwind/thread.h"

struct region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;   /* 0 if it is not known */
	const char *path; /* as Linux gives it, with any " (deleted)"; or NULL */
	bool executable;  /* as far as is known */
	bool writable;
};

typedef ARRAY(struct region) region_array;

struct regions {
	region_array list;         /* ascending */
	struct symd_memory memory; /* the process's, for telling which files it had mapped */
	bool has_elf_headers; /* `memory` holds the first page of every ELF file that is loaded */
	struct arena *arena;

	uint32_t live_pid; /* 0 for a core */
	bool has_own_mounts;
	uint64_t entry_addr;
	const char *executable; /* where the file that holds `entry_addr` is now; or NULL */

	/* Gets a sentence, in the arena, for each file that is not used or could not be checked. */
	ARRAY(const char *) warnings;
};

void regions_clear(struct regions *regions);

/* The region that holds the address, or NULL. */
static inline struct region *regions_find(const struct regions *regions, uint64_t runtime_addr)
{
	size_t count = count_keys_up_to(regions->list.items, regions->list.count,
					sizeof(struct region), runtime_addr);
	struct region *region = count ? &regions->list.items[count - 1] : NULL;
	return region && runtime_addr < region->end ? region : NULL;
}

/* Takes a string in the arena, or NULL if making it failed. */
int regions_warn(struct regions *regions, const char *warning, struct symd_error *err);

/* A file that cannot be found or used is no failure: its mappings get a problem. */
int regions_to_space(struct regions *regions, struct symd *symd, uint32_t machine,
		     struct symd_space **ret, struct symd_error *err);
