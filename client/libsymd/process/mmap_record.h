/* The PERF_RECORD_MMAP2 by which perf_event_open(2) reports a new mapping. */
#pragma once

#include <symd.h>

#include "base/bytes.h"

/* It points into the record's bytes. The path is the mapping's; the file has none. */
struct mmap_record {
	struct symd_mapping mapping;
	struct symd_mapped_file file;
};

int mmap_record_read(struct bytes bytes, struct mmap_record *ret, struct symd_error *err);
