/* Snapshots of processes. process.c reads a live one from /proc. export.c turns a snapshot of
 * lib/snapshot into what symd.h hands out, with the modules' files open. */
#pragma once

#include "libsymd/modules/procfs.h"
#include "libsymd/transport/client.h"
#include "snapshot/snapshot.h"

/* What a snapshot does not say about where its files are. */
struct snapshot_origin {
	uint32_t live_pid; /* of the process, or of one of its threads; 0 for a dump */
	int memory_fd;     /* of a live process, if it may be read; otherwise negative */
	bool has_own_mounts;
	const char *executable; /* where the program's file is now; or NULL */
};

static inline void snapshot_origin_clear(struct snapshot_origin *origin)
{
	close_owned(&origin->memory_fd);
}

/* Gives each region that maps a library out of a zip file that library's path and offset. */
int split_archives(const struct symd *symd, struct snapshot *snapshot,
		   const struct snapshot_origin *origin, struct symd_error *err);

/* A file that cannot be found or used is no failure: its mappings get a problem, and the snapshot
 * a warning. */
int export_space(struct symd *symd, struct snapshot *snapshot, const struct snapshot_origin *origin,
		 struct symd_space **ret, struct symd_error *err);

/* Likewise, with the threads. Takes `snapshot`, also when it fails. */
int export_snapshot(struct symd *symd, struct snapshot *snapshot,
		    const struct snapshot_origin *origin, struct symd_snapshot **ret,
		    struct symd_error *err);

/* Maps a minidump's regions and modules, for export_space(). */
int map_minidump(struct symd_space *space, struct snapshot *snapshot, const char *executable,
		 struct symd_error *err);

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
