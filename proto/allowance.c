#include "proto/allowance.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static const struct {
	int resource;
	uint64_t enough;
} hard_limits[] = {
	[ALLOWANCE_FILE_SIZE] = {RLIMIT_FSIZE, UINT64_MAX},
	[ALLOWANCE_ADDRESS_SPACE] = {RLIMIT_AS, UINT64_MAX},
	[ALLOWANCE_DATA] = {RLIMIT_DATA, UINT64_MAX},
	[ALLOWANCE_CPU_TIME] = {RLIMIT_CPU, UINT64_MAX},
	[ALLOWANCE_STACK] = {RLIMIT_STACK, USUAL_STACK_BYTES},
	[ALLOWANCE_DESCRIPTORS] = {RLIMIT_NOFILE, 65536},
	[ALLOWANCE_PROCESSES] = {RLIMIT_NPROC, 16384},
	[ALLOWANCE_SIGNALS] = {RLIMIT_SIGPENDING, 1024},
};

void allowances_measure(uint64_t ret[ALLOWANCE_COUNT])
{
	for (size_t i = 0; i < COUNT_OF(hard_limits); i++) {
		struct rlimit limit = {0};
		getrlimit(hard_limits[i].resource, &limit);
		ret[i] = MIN(limit.rlim_max, hard_limits[i].enough);
	}

	cpu_set_t cpus;
	ret[ALLOWANCE_CPUS] =
		sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : CPU_SETSIZE;
	int niceness = getpriority(PRIO_PROCESS, 0);
	ret[ALLOWANCE_PRIORITY] = sched_getscheduler(0) == SCHED_IDLE ? 0 : 20 - MAX(niceness, 0);
	/* Without privilege, seccomp and Landlock both need this flag, so it marks a sandbox. */
	ret[ALLOWANCE_FREEDOM] = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0;
}
