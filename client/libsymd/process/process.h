/* A live process, as /proc shows it. */
#pragma once

#include "libsymd/modules/procfs.h"
#include "libsymd/process/export.h"

/* Completes `process`, which has its pid, and gives `snapshot` its regions and architecture. It is
 * quick, so that the process can be stopped meanwhile. */
int process_read(struct snapshot_origin *process, struct snapshot *snapshot,
		 struct symd_error *err);

/* Whether the thread is gone, or a zombie. */
bool proc_has_ended(uint32_t tid);
/* Whether the thread is neither ready to run nor in a tracer's stop. */
bool proc_is_blocked(uint32_t tid);
/* The process that a thread belongs to; `tid` itself if that cannot be told. */
uint32_t proc_owner(uint32_t tid);
/* Describes `r`, a failure to get at the process. */
int proc_failure(uint32_t pid, int r, struct symd_error *err);
