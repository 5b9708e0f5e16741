/* A profiler on perf_event_open(2). It runs a command, and prints its main thread's folded stacks.
 *
 * The kernel reports each mapping, and with each sample the registers and the top of the stack.
 * libsymd takes both as they come.
 *
 *     cc -D_GNU_SOURCE perf_profiler.c folded.c -lsymd -o perf_profiler
 *     ./perf_profiler python3 work.py
 */
#include <err.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "folded.h"

#define RING_SIZE (4 << 20)
#define STACK_SIZE 16384
#define MAX_FRAMES 256
#define REGISTERS 0xff01ff /* of x86-64: the 16 general ones and the pc */
#define REGISTER_COUNT 17

/* As the event below lays it out. */
struct sample_record {
	struct perf_event_header header;
	uint64_t abi;
	uint64_t registers[REGISTER_COUNT];
	uint64_t stack_room;
	uint8_t stack[STACK_SIZE];
	uint64_t stack_size;
};

union record {
	struct perf_event_header header;
	struct sample_record sample;
};

struct perf_profiler {
	struct symd *symd;
	struct symd_locator *locator;
	struct symd_space *space;
	struct symd_result *result;
	struct folded *folded;
};

/* ---- What libsymd does ---- */

static int take_sample(struct perf_profiler *p, const struct sample_record *record,
		       struct symd_error *error)
{
	struct symd_registers registers;
	if (record->abi != PERF_SAMPLE_REGS_ABI_64 || record->stack_room != STACK_SIZE ||
	    symd_registers_from_perf(0, REGISTERS, record->registers, sizeof(record->registers),
				     &registers) < 0)
		return 0;

	const struct symd_unwind_options options = {sizeof(options), .frame_limit = MAX_FRAMES};
	const struct symd_memory memory = {.stack_addr = symd_stack_pointer(0, &registers),
					   .stack = record->stack,
					   .stack_size = record->stack_size};
	const struct symd_sample sample = {p->space, &registers, memory};
	const struct symd_stack *stack;
	int r = symd_unwind_stacks(p->symd, &sample, 1, &options, p->result, &stack, error);
	if (r < 0)
		return r;

	uint64_t addrs[MAX_FRAMES];
	for (uint32_t i = 0; i < stack->frame_count; i++)
		addrs[i] = stack->frames[i].pc - !!(stack->frames[i].flags & SYMD_RETURN_ADDRESS);
	folded_add(p->folded, p->space, addrs, stack->frame_count,
		   stack->stop == SYMD_END_OF_STACK);
	return 0;
}

static int take_record(struct perf_profiler *p, const union record *record,
		       struct symd_error *error)
{
	if (record->header.type == PERF_RECORD_MMAP2)
		return symd_space_map_mmap2(p->space, p->locator, record, record->header.size,
					    error);
	if (record->header.type == PERF_RECORD_SAMPLE)
		return take_sample(p, &record->sample, error);
	if (record->header.type == PERF_RECORD_LOST)
		warnx("some records were lost");
	return 0;
}

/* ---- What the kernel does ---- */

static int open_event(pid_t pid)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.freq = 1,
		.sample_freq = 199,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = REGISTERS,
		.sample_stack_user = STACK_SIZE,
		.exclude_kernel = 1,
		.disabled = 1,
		.enable_on_exec = 1,
		.mmap = 1,
		.mmap2 = 1,
		.build_id = 1,
	};
	return (int)syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* It waits for SIGCONT before it runs the command, whose output goes to standard error. */
static pid_t start_stopped(char **argv)
{
	pid_t pid = fork();
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		raise(SIGSTOP);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(argv[0], argv);
		warn("cannot run %s", argv[0]);
		_exit(127);
	}
	if (pid < 0 || waitpid(pid, NULL, WUNTRACED) < 0)
		err(1, "cannot start %s", argv[0]);
	return pid;
}

/* A record may wrap around the ring's end. */
static void copy_next(const struct perf_event_mmap_page *ring, void *to, size_t size)
{
	const char *data = (const char *)ring + ring->data_offset;
	size_t at = ring->data_tail % RING_SIZE;
	size_t first = size < RING_SIZE - at ? size : RING_SIZE - at;
	memcpy(to, data + at, first);
	memcpy((char *)to + first, data, size - first);
}

static void drain(struct perf_profiler *p, struct perf_event_mmap_page *ring)
{
	while (ring->data_tail < __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
		union record record;
		struct symd_error error;
		copy_next(ring, &record.header, sizeof(record.header));
		copy_next(ring, &record, record.header.size);
		__atomic_add_fetch(&ring->data_tail, record.header.size, __ATOMIC_RELEASE);
		if (take_record(p, &record, &error) < 0)
			errx(1, "%s", error.message);
	}
}

static void profile(struct perf_profiler *p, pid_t pid)
{
	struct pollfd event = {.fd = open_event(pid), .events = POLLIN};
	if (event.fd < 0)
		err(1, "cannot open a perf event");
	void *ring = mmap(NULL, getpagesize() + RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			  event.fd, 0);
	if (ring == MAP_FAILED)
		err(1, "cannot map the event's ring");

	kill(pid, SIGCONT);
	while (!(event.revents & POLLHUP) && poll(&event, 1, 50) >= 0)
		drain(p, ring);
}

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: perf_profiler COMMAND [ARG...]");

	struct symd_error error = {.message = "out of memory"};
	struct perf_profiler p = {.result = symd_result_new()};
	if (!p.result || symd_open(NULL, &p.symd, &error) < 0 ||
	    symd_locator_new(p.symd, NULL, &p.locator, &error) < 0 ||
	    symd_space_new(p.symd, 0, &p.space, &error) < 0)
		errx(1, "%s", error.message);
	p.folded = folded_new(p.symd);

	pid_t pid = start_stopped(argv + 1);
	profile(&p, pid);

	folded_print_and_free(p.folded);
	symd_space_free(p.space);
	symd_locator_free(p.locator);
	symd_result_free(p.result);
	symd_close(p.symd);

	int status;
	return waitpid(pid, &status, 0) < 0 || status != 0;
}
