#include "daemon/helpers/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/io.h"

#define SYS(name) SCMP_SYS(name)
#define ARG_IS(index, value)                                                                       \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value)                           \
	}
#define ARG_HAS(index, mask, bits)                                                                 \
	{                                                                                          \
		index, SCMP_CMP_MASKED_EQ, mask, bits                                              \
	}

/* Calls that the host's architecture lacks are left out by libseccomp. */
/* clang-format off */
static const int allowed_calls[] = {
	/* Descriptors that it has. */
	SYS(read), SYS(pread64), SYS(write), SYS(writev), SYS(pwrite64), SYS(lseek), SYS(_llseek),
	SYS(fstat), SYS(fstat64), SYS(dup), SYS(close), SYS(recvmsg), SYS(sendto), SYS(send),
	/* Memory. */
	SYS(brk), SYS(munmap), SYS(mremap),
	/* Threads. */
	SYS(futex), SYS(futex_time64), SYS(set_robust_list), SYS(rseq), SYS(sched_yield),
	SYS(sched_getaffinity), SYS(getpid), SYS(gettid), SYS(exit), SYS(exit_group),
	/* Time and its own signals. */
	SYS(clock_gettime), SYS(clock_gettime64), SYS(gettimeofday), SYS(clock_nanosleep),
	SYS(nanosleep), SYS(timer_create), SYS(timer_settime), SYS(timer_settime64),
	SYS(timer_delete), SYS(rt_sigaction), SYS(rt_sigprocmask), SYS(rt_sigreturn),
	SYS(sigreturn), SYS(sigaltstack), SYS(restart_syscall), SYS(getrandom),
};
/* clang-format on */

struct rule {
	int call;
	unsigned condition_count;
	struct scmp_arg_cmp conditions[2];
};

/* Shared and stack-like mappings would escape the limit on memory. */
#define PRIVATE_MAPPING ARG_HAS(3, MAP_TYPE | MAP_GROWSDOWN, MAP_PRIVATE)
#define SHARED_FILE_MAPPING ARG_HAS(3, MAP_TYPE | MAP_ANONYMOUS, MAP_SHARED)
#define NOT_EXECUTABLE ARG_HAS(2, PROT_EXEC, 0)

static const struct rule allowed_uses[] = {
	{SYS(mmap), 2, {NOT_EXECUTABLE, PRIVATE_MAPPING}},
	{SYS(mmap), 2, {NOT_EXECUTABLE, SHARED_FILE_MAPPING}},
	{SYS(mmap2), 2, {NOT_EXECUTABLE, PRIVATE_MAPPING}},
	{SYS(mmap2), 2, {NOT_EXECUTABLE, SHARED_FILE_MAPPING}},
	{SYS(mprotect), 1, {NOT_EXECUTABLE}},
	/* The advice from 32 on can act on more than the caller's own memory. */
	{SYS(madvise), 1, {{2, SCMP_CMP_LT, 32, 0}}},
	{SYS(clone), 1, {ARG_HAS(0, CLONE_THREAD, CLONE_THREAD)}},
	/* glibc's fstat(). A filter cannot see that the path is empty. */
	{SYS(newfstatat), 1, {ARG_IS(3, AT_EMPTY_PATH)}},
	{SYS(fcntl), 1, {ARG_IS(1, F_GETFD)}},
	{SYS(fcntl), 1, {ARG_IS(1, F_GETFL)}},
	{SYS(fcntl), 1, {ARG_IS(1, F_DUPFD_CLOEXEC)}},
};

/* All else gets ENOSYS rather than a kill: libdw looks for files and does without them, and glibc
 * falls back from clone3, whose flags a filter cannot see, to clone. */
static int install_filter(scmp_filter_ctx filter)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < COUNT_OF(allowed_calls); i++)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_calls[i], 0);
	for (size_t i = 0; r == 0 && i < COUNT_OF(allowed_uses); i++)
		r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, allowed_uses[i].call,
					   allowed_uses[i].condition_count,
					   allowed_uses[i].conditions);

	const struct scmp_arg_cmp itself = ARG_IS(0, getpid());
	if (r == 0)
		r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SYS(tgkill), 1, &itself);
	return r < 0 ? r : seccomp_load(filter);
}

static int lower_limit(int resource, uint64_t value)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, value);
	return setrlimit(resource, &limit);
}

static int apply_limits(const struct sandbox_limits *limits)
{
#ifndef SYMD_SANITIZED /* A sanitizer reserves terabytes. */
	if (lower_limit(RLIMIT_DATA, limits->memory_bytes) < 0)
		return -1;
#endif
	if (lower_limit(RLIMIT_FSIZE, limits->memory_bytes) < 0 ||
	    lower_limit(RLIMIT_CPU, limits->cpu_seconds) < 0 || lower_limit(RLIMIT_CORE, 0) < 0)
		return -1;

	int niceness = getpriority(PRIO_PROCESS, 0) + limits->niceness;
	return setpriority(PRIO_PROCESS, 0, niceness);
}

/* When memory runs out, the kernel is to kill the indexer rather than the daemon or its clients. */
static void volunteer_for_oom_killer(void)
{
	static const char highest[] = "1000";
	AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	if (fd >= 0)
		write_all(fd, highest, strlen(highest));
}

int sandbox_enter(const struct sandbox_limits *limits, struct symd_error *err)
{
	closefrom(STDERR_FILENO + 1);
	volunteer_for_oom_killer();
	if (signal(SIGXFSZ, SIG_IGN) == SIG_ERR || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    apply_limits(limits) < 0)
		return fail_errno(err, "cannot set the indexer's limits");

	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
	int r = filter ? install_filter(filter) : -ENOMEM;
	seccomp_release(filter);
	if (r < 0)
		return fail(err, EPERM, "the indexer cannot confine itself with seccomp: %s",
			    strerror(-r));
	return 0;
}
