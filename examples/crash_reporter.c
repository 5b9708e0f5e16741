/* A program that reports its own crash, with the stack of every thread.
 *
 * Little is safe in a process that has crashed, so its signal handler only starts the program
 * again as a reporter, and waits. The reporter does the rest, from outside.
 *
 *     cc -g -D_GNU_SOURCE crash_reporter.c -lsymd -o crash_reporter && ./crash_reporter
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <symd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* ---- The reporter ---- */

static void print_stack(const struct symd_stack *stack)
{
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		const struct symd_answer *answer = &stack->answers[i];
		if (answer->frame_count == 0)
			printf("  0x%llx\n", (unsigned long long)stack->frames[i].pc);

		/* One physical frame, with the calls that were inlined into it. */
		for (uint32_t f = 0; f < answer->frame_count; f++) {
			const struct symd_frame *frame = &answer->frames[f];
			printf("  %s at %s:%u\n", frame->function ? frame->function : "??",
			       frame->file ? frame->file : "??", frame->line);
		}
	}
	printf("  (%s)\n", symd_stop_name(stack->stop));
}

static int report(pid_t pid)
{
	const struct symd_unwind_options options = {
		.size = sizeof(options), .symbolize = 1, .symbolize_flags = SYMD_DEMANGLE};
	struct symd_error err = {.message = "out of memory"};
	struct symd *symd = NULL;
	struct symd_snapshot *snapshot = NULL;
	struct symd_result *result = symd_result_new();
	const struct symd_stack *stacks;

	int failed = !result || symd_open(NULL, &symd, &err) < 0 ||
		     symd_snapshot_of_process(symd, (uint32_t)pid, &snapshot, &err) < 0 ||
		     symd_unwind_stacks(symd, snapshot->samples, snapshot->thread_count, &options,
					result, &stacks, &err) < 0;
	if (failed)
		fprintf(stderr, "no crash report: %s\n", err.message);
	for (size_t i = 0; !failed && i < snapshot->thread_count; i++) {
		printf("thread %u\n", snapshot->threads[i].tid);
		print_stack(&stacks[i]);
	}

	symd_result_free(result);
	symd_snapshot_free(snapshot);
	symd_close(symd);
	return failed;
}

/* ---- The program ---- */

static void on_crash(int signal)
{
	/* Lets our own children trace us, where Yama would not. */
	prctl(PR_SET_PTRACER, getpid());
	pid_t reporter = _Fork();
	if (reporter == 0) {
		execl("/proc/self/exe", "crash_reporter", "--report", NULL);
		_exit(127);
	}
	waitpid(reporter, NULL, 0);
	raise(signal);
}

static void report_crashes(void)
{
	static char stack[1 << 16]; /* the crash may be a stack overflow */
	const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
	const struct sigaction action = {.sa_handler = on_crash,
					 .sa_flags = SA_ONSTACK | SA_RESETHAND};
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
	for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++)
		sigaction(signals[i], &action, NULL);
}

static void withdraw(int balance, int amount)
{
	if (amount > balance)
		abort();
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "--report") == 0)
		return report(getppid());

	report_crashes();
	withdraw(argc, 100);
	return 0;
}
