/* What lies behind `struct symd_snapshot`. core.c and process.c fill it. */
#pragma once

#include "libsymd/process/regions.h"

struct captured_thread {
	struct symd_thread thread;
	struct symd_registers registers;
};

/* Memory that the snapshot holds. */
struct block {
	uint64_t start;
	uint64_t size;
	const uint8_t *copy;  /* from a live process; or NULL... */
	uint64_t file_offset; /* ...when it is in the core */
};

struct snapshot {
	struct symd_snapshot api;
	const struct arch *arch;
	struct arena arena;
	ARRAY(struct captured_thread) threads;
	ARRAY(struct block) blocks; /* ascending and disjoint */
	int core_fd;
};

/* NULL when memory ran out. */
struct snapshot *snapshot_new(void);
void snapshot_free(struct snapshot *snapshot);
DEFINE_OWNED(snapshot, snapshot_free);

/* Reads the blocks. */
struct symd_memory snapshot_memory(struct snapshot *snapshot);

/* Opens the modules of `regions`, and completes the public part. */
int snapshot_finish(struct snapshot *snapshot, struct symd *symd, struct regions *regions,
		    struct symd_error *err);
