#pragma once

#include "convert/unwind/rule_source.h"

/* Where a process starts in the job's binary; 0 for a library. */
uint64_t stubs_entry_point(const struct rule_job *job);
