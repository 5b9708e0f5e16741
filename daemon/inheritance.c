#include "daemon/inheritance.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "proto/allowance.h"

#define USUAL_TIMER_SLACK_NS 50000

/* Only a privileged process can raise a hard limit. */
static void set_limit(int resource, rlim_t wanted)
{
	struct rlimit limit = {0};
	getrlimit(resource, &limit);
	if (setrlimit(resource, &(struct rlimit){wanted, MAX(wanted, limit.rlim_max)}) < 0)
		setrlimit(resource, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void shed_limits(void)
{
	/* A daemon is not to leave a core wherever it may. */
	for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
		if (resource != RLIMIT_CORE)
			set_limit(resource,
				  resource == RLIMIT_STACK ? USUAL_STACK_BYTES : RLIM_INFINITY);

	/* The C library has sized threads' stacks by the old limit. */
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, USUAL_STACK_BYTES);
	pthread_setattr_default_np(&attributes);
	pthread_attr_destroy(&attributes);
}

static void shed_scheduling(void)
{
	cpu_set_t all;
	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all), &all);
	sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
	setpriority(PRIO_PROCESS, 0, 0);
	syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_CLASS_NONE);
	prctl(PR_SET_TIMERSLACK, USUAL_TIMER_SLACK_NS, 0, 0, 0);
}

void inheritance_shed(void)
{
	shed_limits();
	shed_scheduling();
	umask(S_IWGRP | S_IWOTH);
	prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		write_all(fd, "0", 1);
}

bool inheritance_is_crippling(void)
{
	uint64_t allowances[ALLOWANCE_COUNT];
	allowances_measure(allowances);
	for (enum allowance which = ALLOWANCE_FILE_SIZE; which <= ALLOWANCE_CPU_TIME; which++)
		if (allowances[which] != UINT64_MAX)
			return true;
	return false;
}
