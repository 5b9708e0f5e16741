/* Minidumps of Linux and Android, as Crashpad, Breakpad and lldb write them. minidump_file.c reads
 * the container, and each of the other files some of its streams. */
#pragma once

#include "base/cursor.h"
#include "snapshot/snapshot.h"
#include "unwind/space.h"

#define MINIDUMP_MAGIC "MDMP"

/* The reader of dump.c's table. */
int minidump_read(struct snapshot *snapshot, uint64_t file_size, struct symd_error *err);

/* As dump_read(), for a minidump in memory, which must outlast the snapshot. */
int minidump_read_bytes(struct bytes dump, struct snapshot **ret, struct symd_error *err);

/* A minidump tells an address by its distance from the module's start, and not by its offset in a
 * file. This changes the module's load segments so that such distances serve as file offsets. False
 * if there are none, or if the module has no build id and their size does not confirm them. */
bool minidump_place_module(const struct snapshot_module *module, struct symd_segment *segments,
			   size_t count);

/* Appends ascending copies of `model` that cover the module. Its `module`, if it has one, has been
 * placed, and says which of them are code; otherwise all is. False when memory ran out. */
bool minidump_map_module(const struct snapshot_module *module, struct symd_mapping model,
			 mapping_array *mappings);
/* The mapping for a region of no module. */
struct symd_mapping minidump_map_region(const struct region *region);

/* ---- minidump_file.c ---- */

enum stream_type {
	STREAM_THREADS = 3,
	STREAM_MODULES = 4,
	STREAM_MEMORY = 5,
	STREAM_EXCEPTION = 6,
	STREAM_SYSTEM = 7,
	STREAM_MEMORY_64 = 9,
	STREAM_MISC = 15,
	STREAM_THREAD_NAMES = 24,
	STREAM_PROC_STATUS = 0x47670004,
	STREAM_PROC_CMDLINE = 0x47670006,
	STREAM_PROC_MAPS = 0x47670009,
};

/* Some bytes of the file. */
struct minidump_location {
	uint32_t size;
	uint32_t offset;
};

struct minidump_stream {
	uint32_t type;
	struct minidump_location location;
};

/* A failure sticks, and every read after it gives nothing. So does a read past the file's end. */
struct minidump {
	struct snapshot *snapshot;
	uint64_t file_size;
	uint64_t whole_size; /* as far as what has been read tells */
	uint64_t allowance;  /* how much more may be read: records can point to the same bytes */
	const struct minidump_stream *streams;
	size_t stream_count;
	struct arena arena; /* holds what has been read */
	int failure;
	struct symd_error *err;
};

static inline void minidump_clear(struct minidump *dump)
{
	arena_clear(&dump->arena);
}

static inline struct minidump_location cursor_location(struct cursor *c)
{
	struct minidump_location location = {.size = cursor_u32(c)};
	location.offset = cursor_u32(c);
	return location;
}

/* Reads the directory of streams. */
int minidump_open(struct minidump *dump);
/* Makes it a failure unless `allocated`. */
void minidump_check_memory(struct minidump *dump, bool allocated);
/* Makes it a failure if there are more than `limit` of `what`. */
bool minidump_check_count(struct minidump *dump, uint64_t count, size_t limit, const char *what);

/* How many of those bytes the file holds. */
uint64_t minidump_held(struct minidump *dump, uint64_t offset, uint64_t size);
/* Those bytes. */
struct cursor minidump_bytes(struct minidump *dump, struct minidump_location location);
/* Those of the first stream of that type. */
struct cursor minidump_stream(struct minidump *dump, enum stream_type type);
/* Of a stream that is a count and entries, the entries that are whole. */
struct cursor minidump_list(struct minidump *dump, enum stream_type type, size_t entry_size,
			    size_t limit, const char *what);
/* The UTF-16 string at `offset` as UTF-8, in the snapshot's arena. NULL if it is empty. */
const char *minidump_string(struct minidump *dump, uint64_t offset);

/* ---- minidump_threads.c ---- */

/* The ELF machine for the code of a processor, or EM_NONE. */
uint16_t minidump_machine(uint16_t processor);
/* The one that the first thread's registers are of, or EM_NONE. */
uint16_t minidump_machine_of_threads(struct minidump *dump);
/* With their names, the signal and the memory. */
void minidump_read_threads(struct minidump *dump);

/* ---- minidump_modules.c ---- */

/* With the regions. The memory must have been read. */
void minidump_read_modules(struct minidump *dump);
