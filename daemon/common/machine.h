/* What this process may use of the machine, within the limits of its cgroup and those above it. */
#pragma once

#include "base/compiler.h"

unsigned machine_cpu_count(void);
uint64_t machine_memory_bytes(void);

/* Raises the soft limit on descriptors to the hard one, and returns it. */
uint64_t machine_claim_descriptors(void);
