/* The processes and threads of a recording, as they were at the time of the last record. */
#pragma once

#include "base/intern.h"
#include "cli/binaries.h"
#include "perf/perf_data.h"

#define LINEAGE_SIZE 4

/* The `context` of a mapping is its struct binary, or NULL for anonymous code. Until the binary
 * is opened, the mapping has no module. */
struct process {
	uint32_t pid;
	uint32_t thread_count;
	struct symd_space *space;
	struct symd_jit *jit; /* NULL until it has symbols */
	/* Those whose code it has inherited since the last exec, its parent first; then zeros. */
	uint32_t lineage[LINEAGE_SIZE];
	bool has_jitdump;
	uint64_t next_search_ns;  /* for its perf map */
	bool has_samples_waiting; /* the user's */
};

/* Set the first two. */
struct tasks {
	struct binaries *binaries;
	const struct perf_facts *facts;
	struct int_map process_places; /* a pid + 1 to a position + 1 */
	ARRAY(struct process *) processes;
	struct int_map threads; /* a tid + 1 to its name, and whether it counts in its process */
	struct interner names;
	bool lacked_clock; /* a jitdump's times could not be used */
};

void tasks_clear(struct tasks *tasks);

/* NULL if there is none. */
struct process *tasks_find(const struct tasks *tasks, uint32_t pid);

/* The process of a sample, which is made up if no record told of it. */
int tasks_get(struct tasks *tasks, uint32_t pid, struct process **ret, struct symd_error *err);

/* An offset in `names`; 0 if it is unknown. */
uint32_t tasks_thread_name(const struct tasks *tasks, uint32_t tid);

/* Takes a record of a user's mapping, a name, a fork or an exit. */
int tasks_apply(struct tasks *tasks, const struct perf_record *record, struct symd_error *err);

/* Opens the binary of `mapping`, which may be a copy, and maps its module in its place. */
int tasks_attach(struct tasks *tasks, struct process *process, struct symd_mapping mapping,
		 struct symd_error *err);

/* Makes a process's space one of `machine`, as for a 32-bit program under a 64-bit kernel. */
int tasks_set_machine(struct tasks *tasks, struct process *process, uint32_t machine,
		      struct symd_error *err);

/* The process's JIT symbols as they were at the time of a sample; NULL if it has none. */
const struct symd_jit *tasks_jit_at(struct tasks *tasks, struct process *process,
				    const struct perf_record *sample);
