/* From a snapshot of lib/snapshot to what symd.h hands out, with the modules' files open. */
#pragma once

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

/* A file that cannot be found or used is no failure: its mappings get a problem, and the snapshot
 * a warning. */
int export_space(struct symd *symd, struct snapshot *snapshot, const struct snapshot_origin *origin,
		 struct symd_space **ret, struct symd_error *err);

/* Likewise, with the threads. Takes `snapshot`, also when it fails. */
int export_snapshot(struct symd *symd, struct snapshot *snapshot,
		    const struct snapshot_origin *origin, struct symd_snapshot **ret,
		    struct symd_error *err);
