/* A live process, as /proc shows it. */
#pragma once

#include "libsymd/process/export.h"

/* Start with `memory_fd` at -1. */
struct live_process {
	uint32_t pid; /* of the process, or of one of its threads */
	int memory_fd;
	bool has_own_mounts;
};

void live_process_clear(struct live_process *process);

/* Opens its memory, and gives `snapshot` its regions and architecture. It is quick, so that the
 * process can be stopped meanwhile. */
int process_read(struct live_process *process, struct snapshot *snapshot, struct symd_error *err);
/* Afterwards, lists the snapshot's modules, and says where to look for their files. */
int process_list_modules(const struct live_process *process, struct snapshot *snapshot,
			 struct snapshot_origin *ret, struct symd_error *err);

/* Appends the file /proc/PID/NAME. Returns 0 or a negative errno. */
int proc_read(uint32_t pid, const char *name, struct buffer *out);
/* Whether the thread is gone, or a zombie. */
bool proc_has_ended(uint32_t tid);
/* Whether the thread is neither ready to run nor in a tracer's stop. */
bool proc_is_blocked(uint32_t tid);
/* The process that a thread belongs to; `tid` itself if that cannot be told. */
uint32_t proc_owner(uint32_t tid);
/* Describes `r`, a failure to get at the process. */
int proc_failure(uint32_t pid, int r, struct symd_error *err);
