/* The processes and threads of a recording, as they were at the time of the last record. */
#pragma once

#include "base/hash.h"
#include "base/intern.h"
#include "perf/jit_code.h"
#include "perf/reader/perf_data.h"

/* The `context` of a mapping is its struct symd_binary, or NULL for anonymous code. Until the
 * binary is opened, the mapping has no module. */
struct perf_process {
	uint32_t pid;
	uint32_t thread_count;
	struct symd_space *space;
	struct jit_code *jit;     /* NULL until it is needed */
	bool has_samples_waiting; /* in the replay's batch */
};

struct tasks {
	const struct perf_options *options;
	const struct perf_facts *facts;
	struct symd_locator *locator;
	uint32_t locate_flags;            /* enum symd_locate_flag */
	struct int_map process_positions; /* a pid + 1 to a position + 1 */
	ARRAY(struct perf_process *) processes;
	struct int_map threads; /* a tid + 1 to its name, and whether it counts in its process */
	struct interner names;
	struct jit_files jit_files;
	bool lacked_clock; /* a jitdump's times could not be used */
};

void tasks_clear(struct tasks *tasks);

/* NULL if there is none. */
struct perf_process *tasks_find(const struct tasks *tasks, uint32_t pid);

/* The process of a sample, which is made up if no record told of it. */
int tasks_get(struct tasks *tasks, uint32_t pid, struct perf_process **ret, struct symd_error *err);

/* An offset in `names`; 0 if it is unknown. */
uint32_t tasks_thread_name(const struct tasks *tasks, uint32_t tid);

/* Takes a record of a user's mapping, a name, a fork or an exit. */
int tasks_apply(struct tasks *tasks, const struct perf_record *record, struct symd_error *err);

/* Searches for a binary's file, unless that has been done. */
static inline int tasks_locate(const struct tasks *tasks, const struct symd_binary *binary,
			       struct symd_error *err)
{
	return symd_locator_find(tasks->locator, binary, tasks->locate_flags, err);
}

/* Opens the binary of `mapping`, which may be a copy, and maps its module in its place. */
int tasks_attach(struct tasks *tasks, struct perf_process *process, struct symd_mapping mapping,
		 struct symd_error *err);

/* Makes a process's space one of `machine`, as for a 32-bit program under a 64-bit kernel. */
int tasks_set_machine(struct tasks *tasks, struct perf_process *process, uint32_t machine,
		      struct symd_error *err);

/* The process's JIT symbols as they were at the time of a sample; NULL without memory. */
const struct jit_code *tasks_jit_at(struct tasks *tasks, struct perf_process *process,
				    const struct perf_record *sample);
