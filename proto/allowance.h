/* What a process is allowed, in the respects that a child inherits, may be unable to shed, and
 * needs for a daemon's work. A daemon that was started on demand states its own, so that a client
 * which is allowed more can start a better one. */
#pragma once

#include "base/compiler.h"

/* Set for a daemon that libsymd starts. Unlike a flag, a daemon of any release accepts it. */
#define ON_DEMAND_VARIABLE "SYMD_ON_DEMAND"

#define USUAL_STACK_BYTES (8 * MIB)

/* The order is that of OnDemand.allowances in symd.proto. */
enum allowance {
	ALLOWANCE_FILE_SIZE,
	ALLOWANCE_ADDRESS_SPACE,
	ALLOWANCE_DATA,
	ALLOWANCE_CPU_TIME,
	ALLOWANCE_STACK,
	ALLOWANCE_DESCRIPTORS,
	ALLOWANCE_PROCESSES,
	ALLOWANCE_SIGNALS,
	ALLOWANCE_CPUS,
	ALLOWANCE_PRIORITY,
	ALLOWANCE_FREEDOM,
	ALLOWANCE_COUNT,
};

/* Of the calling thread. More is better, and all that have enough get the same number. */
void allowances_measure(uint64_t ret[ALLOWANCE_COUNT]);
