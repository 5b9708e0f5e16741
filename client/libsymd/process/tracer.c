#include "libsymd/process/tracer.h"

#include <dirent.h>
#include <elf.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "base/hash.h"
#include "base/io.h"
#include "libsymd/process/process.h"

/* How long the others are kept waiting for a thread that does not stop. One that only lacks a turn
 * on a busy processor is worth more, since nothing can be read of it meanwhile. */
#define BLOCKED_PATIENCE_MS 500
#define RUNNABLE_PATIENCE_MS 5000
#define FIRST_PAUSE_US 20
#define LONGEST_PAUSE_US 5000
#define SYSCALL_ARGUMENTS 6

struct tracer {
	uint32_t pid;
	tracee_array tracees;
	struct int_map seen;
	int refusal; /* why a thread could not be seized */
	uint64_t start_ms;

	int (*visit)(void *context, const tracee_array *tracees, struct symd_error *err);
	void *context;
	struct symd_error *err;
	int result;
};

static long trace(long request, uint32_t tid, uintptr_t addr, uintptr_t data)
{
	return syscall(SYS_ptrace, request, (long)tid, addr, data);
}

static bool seize(struct tracer *tracer, uint32_t tid)
{
	uint64_t *seen = int_map_at(&tracer->seen, tid);
	if (!seen || !array_reserve(&tracer->tracees, 1))
		return false;
	if ((*seen)++)
		return true;
	if (trace(PTRACE_SEIZE, tid, 0, 0) < 0) {
		int r = -errno;
		if (r == -ESRCH || proc_has_ended(tid))
			return true;
		tracer->refusal = r;
		return array_push(&tracer->tracees, (struct tracee){tid, .state = TRACEE_REFUSED});
	}
	trace(PTRACE_INTERRUPT, tid, 0, 0);
	return array_push(&tracer->tracees, (struct tracee){.tid = tid});
}

static int seize_listed_threads(struct tracer *tracer)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/task", tracer->pid);
	DIR *folder = opendir(path);
	if (!folder)
		return -errno;

	bool ok = true;
	for (const struct dirent *entry; ok && (entry = readdir(folder));) {
		uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);
		ok = tid == 0 || seize(tracer, tid);
	}
	closedir(folder);
	return ok ? 0 : -ENOMEM;
}

/* No wait status is consumed or relied on: the host program may be waiting for the same child. */
static void check_on(struct tracee *tracee)
{
	siginfo_t info = {0};
	if (trace(PTRACE_GETSIGINFO, tracee->tid, 0, (uintptr_t)&info) == 0) {
		tracee->state = TRACEE_STOPPED;
		tracee->signal = info.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : info.si_signo;
	} else if (waitid(P_PID, tracee->tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0 ||
		   (info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)) {
		tracee->state = TRACEE_GONE;
	}
}

static void wait_for_stops(struct tracer *tracer)
{
	for (unsigned pause_us = FIRST_PAUSE_US;; pause_us = MIN(2 * pause_us, LONGEST_PAUSE_US)) {
		uint64_t waited_ms = monotonic_ms() - tracer->start_ms;
		bool awaited = false;
		ARRAY_FOREACH(tracee, &tracer->tracees) {
			if (tracee->state == TRACEE_RUNNING)
				check_on(tracee);
			if (tracee->state == TRACEE_RUNNING && !awaited)
				awaited = waited_ms < BLOCKED_PATIENCE_MS ||
					  !proc_is_blocked(tracee->tid);
		}
		if (!awaited || waited_ms >= RUNNABLE_PATIENCE_MS)
			return;
		usleep(pause_us);
	}
}

/* A thread can start another until it is stopped itself. */
static int stop_all(struct tracer *tracer)
{
	tracer->start_ms = monotonic_ms();
	for (size_t before = SIZE_MAX; before != tracer->tracees.count;) {
		before = tracer->tracees.count;
		int r = seize_listed_threads(tracer);
		if (r < 0)
			return r;
		wait_for_stops(tracer);
	}
	ARRAY_FOREACH(tracee, &tracer->tracees)
		if (tracee_is_held(tracee))
			return 0;
	return tracer->refusal ? tracer->refusal : -ESRCH;
}

/* Only a stopped thread can be detached, but the end of the tracing thread frees them all. */
static void *run_tracer(void *context)
{
	struct tracer *tracer = context;
	int r = stop_all(tracer);
	tracer->result = r < 0 ? proc_failure(tracer->pid, r, tracer->err)
			       : tracer->visit(tracer->context, &tracer->tracees, tracer->err);
	ARRAY_FOREACH(tracee, &tracer->tracees) {
		if (tracee->state == TRACEE_RUNNING)
			check_on(tracee);
		if (tracee->state == TRACEE_STOPPED)
			trace(PTRACE_DETACH, tracee->tid, 0, (uintptr_t)tracee->signal);
	}
	free(tracer->tracees.items);
	int_map_clear(&tracer->seen);
	return NULL;
}

int tracer_hold(uint32_t pid,
		int (*visit)(void *context, const tracee_array *tracees, struct symd_error *err),
		void *context, struct symd_error *err)
{
	struct tracer tracer = {.pid = pid, .visit = visit, .context = context, .err = err};

	/* The host program's signal handlers are not to run on our thread. */
	sigset_t all;
	sigset_t before;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&thread, NULL, run_tracer, &tracer);
	int r = errno ? fail_errno(err, "cannot start a thread to trace process %u", pid) : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r < 0)
		return r;
	pthread_join(thread, NULL);
	return tracer.result;
}

/* /proc/TID/syscall has the call's number, its arguments, the stack pointer and the pc. Outside a
 * call it has no arguments, and it says only "running" of a thread that is. The arguments matter:
 * vfork() keeps its return address among them. */
static bool read_blocked_registers(uint32_t tid, const struct arch *arch,
				   struct symd_registers *ret)
{
	SCOPED(buffer) line = {0};
	if (proc_read(tid, "syscall", &line, NULL) < 0)
		return false;

	SCOPED(buffer) words = {0};
	const char *at = buffer_text(&line);
	while ((at = strchr(at, ' ')))
		buffer_append(&words, &(uint64_t){strtoull(++at, NULL, 16)}, arch->word_size);
	bool in_call = words.size > (size_t)2 * arch->word_size;
	uint64_t present = in_call ? UINT64_MAX : UINT64_MAX << SYSCALL_ARGUMENTS;
	return arch_import_registers(arch, LAYOUT_SYSCALL, present, buffer_bytes(&words), ret);
}

bool tracee_read_registers(const struct tracee *tracee, const struct arch *arch,
			   struct symd_registers *ret)
{
	if (tracee->state != TRACEE_STOPPED)
		return tracee->state == TRACEE_RUNNING &&
		       read_blocked_registers(tracee->tid, arch, ret);

	uint64_t words[2 * SYMD_MAX_REGISTERS];
	struct iovec set = {words, sizeof(words)};
	return trace(PTRACE_GETREGSET, tracee->tid, NT_PRSTATUS, (uintptr_t)&set) == 0 &&
	       arch_import_registers(arch, LAYOUT_THREAD, UINT64_MAX, bytes_of(words, set.iov_len),
				     ret);
}
