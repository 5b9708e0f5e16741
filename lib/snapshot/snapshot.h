/* A process at one moment: its threads, mappings, modules and memory. It is read from a dump, or
 * libsymd fills one from a live process. Nothing in this folder opens a path. */
#pragma once

#include "base/arena.h"
#include "base/array.h"
#include "elf/loaded.h"
#include "unwind/arch.h"

struct snapshot_thread {
	uint32_t tid;
	bool crashed;
	const char *name; /* or NULL */
	struct symd_registers registers;
};

/* One mapping. */
struct region {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;   /* 0 if it is not known */
	const char *path; /* as Linux gives it, with any " (deleted)"; or NULL */
	bool executable;  /* as far as is known */
	bool writable;
	size_t module_index; /* if it has a path */
};

typedef ARRAY(struct region) region_array;

/* What the regions of one path have mapped, whether or not that is code. */
struct snapshot_module {
	uint64_t start; /* of its first region */
	uint64_t end;   /* of its last */
	const char *path;
	const char *other_path; /* a less likely reading of the path; or NULL */
	bool deleted;
	const struct region *first;
	const struct region *header; /* one that starts at the file's first byte; or NULL */
	bool has_code;               /* and is ELF, for all that is known */
	bool has_identity;           /* its headers are in the memory */
	struct elf_identity identity;

	/* Of a minidump, whose modules are ascending and have only a build id for an identity: */
	uint32_t listed_size;
	bool is_unused; /* no register and no word of the memory points into it */
};

/* Memory that the snapshot holds. */
struct memory_block {
	uint64_t start;
	uint64_t size;
	const uint8_t *copy;  /* from a live process; or NULL... */
	uint64_t file_offset; /* ...when it is in the dump */
};

struct snapshot {
	const struct arch *arch;
	uint32_t pid;
	const char *command; /* or NULL */
	uint64_t entry_addr; /* of the program; 0 if it is not known */

	/* What a minidump says of the machine; otherwise NULL and 0. */
	const char *system;
	const char *system_version;
	uint32_t cpu_count;

	uint32_t signal; /* the one that ended the process, or 0 */
	bool has_signal_code;
	int32_t signal_code;
	bool has_fault_addr;
	uint64_t fault_addr;

	ARRAY(struct snapshot_thread) threads;
	region_array regions;                  /* ascending */
	ARRAY(struct snapshot_module) modules; /* see snapshot_list_modules() */
	ARRAY(struct memory_block) blocks;     /* ascending and disjoint */
	int dump_fd;                           /* owned; or -1 */
	struct bytes dump_bytes;               /* borrowed, in place of that */

	bool is_minidump;
	bool truncated;       /* the dump is cut short */
	bool lacks_paths;     /* the dump does not say which files were mapped */
	bool has_elf_headers; /* the first page of every loaded ELF file could be read */
	ARRAY(const char *) warnings;
	struct arena arena; /* holds the strings and the copies */
};

/* NULL when memory ran out. */
struct snapshot *snapshot_new(void);
void snapshot_free(struct snapshot *snapshot);
DEFINE_OWNED(snapshot, snapshot_free);

/* Reads any of the formats in dump.c's table. The snapshot keeps a duplicate of `fd`, from which
 * its memory is read when asked for. Fails with ENOEXEC unless the file is an uncompressed dump
 * with at least one thread. */
int dump_read(int fd, struct snapshot **ret, struct symd_error *err);

/* Memory whose addresses are offsets into the dump. */
struct symd_memory snapshot_dump(const struct snapshot *snapshot);

/* Replaces `modules`, and gives each region its index. `memory` is the process's, for the files'
 * headers. The modules point to the regions, so add none afterwards. */
int snapshot_list_modules(struct snapshot *snapshot, struct symd_memory memory,
			  struct symd_error *err);

/* Sets `arch` by an ELF e_machine. Fails with ENOTSUP if its stacks cannot be walked. */
int snapshot_set_machine(struct snapshot *snapshot, uint32_t machine, struct symd_error *err);

/* Adds a sentence about something that is missing or was not used. */
PRINTF(3)
int snapshot_warn(struct snapshot *snapshot, struct symd_error *err, const char *format, ...);

/* Puts the main thread first, unless one has crashed: that is the first already. */
void snapshot_order_threads(struct snapshot *snapshot);

/* Whether si_addr is set for that si_signo and si_code. */
bool signal_has_fault_addr(uint32_t signal, int32_t code);

/* Adds the regions that `maps` lists, as /proc/PID/maps does. Their paths point into the text,
 * which is cut into lines. False when memory ran out. */
bool regions_parse(char *maps, region_array *regions);

/* The region that holds the address, or NULL. */
struct region *snapshot_find_region(const struct snapshot *snapshot, uint64_t runtime_addr);

/* Reads the blocks. */
struct symd_memory snapshot_memory(struct snapshot *snapshot);
