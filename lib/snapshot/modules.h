/* From a snapshot's regions to the files that they map. */
#pragma once

#include "snapshot/snapshot.h"

/* Replaces `modules`, and gives each region its index. `memory` is the process's, for the files'
 * headers. The modules point to the regions, so add none afterwards. */
int snapshot_list_modules(struct snapshot *snapshot, struct symd_memory memory,
			  struct symd_error *err);
