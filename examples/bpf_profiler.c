/* A profiler on eBPF. It samples a running process until that ends, or until it has COUNT stacks,
 * and prints them folded.
 *
 * It loads each module's compact table into a map, and bpf_profiler.bpf.c unwinds by them in the
 * kernel. So the code needs no frame pointers, and no stack is copied.
 *
 *     sudo ./bpf_profiler PID [COUNT]
 */
#include <bpf/libbpf.h>
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <glob.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bpf_profiler.h"
#include "folded.h"

#define EXIT_NOT_ALLOWED 77

struct bpf_profiler {
	struct symd_space *space;
	struct bpf_object *bpf;
	uint32_t row_count;
	uint32_t mapping_count;
	struct folded *folded;
	size_t stack_count;
};

/* ---- The tables ---- */

static void put(struct bpf_map *map, uint32_t index, const void *value, size_t size)
{
	if (bpf_map__update_elem(map, &index, sizeof(index), value, size, BPF_ANY) < 0)
		err(1, "cannot add to the %s", bpf_map__name(map));
}

/* A profiler of many processes would load a module's rows once, for all its mappings. */
static void load_table(struct bpf_profiler *p, const struct symd_mapping *mapping,
		       struct symd_result *result)
{
	struct symd_error error;
	struct symd_compact_table table;
	uint64_t bias;
	if (symd_mapping_bias(mapping, result, &bias, &error) < 0 ||
	    symd_compact_rules(mapping->module, result, &table, &error) < 0) {
		warnx("stacks will end in %s: %s", mapping->path, error.message);
		return;
	}

	const struct code code = {.start = mapping->start,
				  .end = mapping->end,
				  .origin = bias + table.base,
				  .first_row = p->row_count,
				  .row_count = (uint32_t)table.count};
	put(bpf_object__find_map_by_name(p->bpf, "mappings"), p->mapping_count++, &code,
	    sizeof(code));
	struct bpf_map *rows = bpf_object__find_map_by_name(p->bpf, "rows");
	for (size_t i = 0; i < table.count; i++)
		put(rows, p->row_count++, &table.rows[i], sizeof(*table.rows));
}

static void load_tables(struct bpf_profiler *p)
{
	struct symd_result *result = symd_result_new();
	if (!result)
		errx(1, "out of memory");
	size_t count;
	const struct symd_mapping *mappings = symd_space_mappings(p->space, &count);
	for (size_t i = 0; i < count; i++)
		if (mappings[i].module && !(mappings[i].flags & SYMD_NOT_EXECUTABLE))
			load_table(p, &mappings[i], result);
	symd_result_free(result);
}

/* ---- Sampling ---- */

static struct bpf_object *load_program(void)
{
	struct bpf_object *bpf = bpf_object__open(BPF_PROGRAM);
	if (bpf && bpf_object__load(bpf) == 0)
		return bpf;
	if (errno == EPERM || errno == ENOSYS)
		err(EXIT_NOT_ALLOWED, "BPF is not allowed here; it takes CAP_BPF and CAP_PERFMON");
	err(1, "cannot load %s", BPF_PROGRAM);
}

/* The event stays open until the profiler ends. */
static void attach_to_thread(int program, pid_t tid)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.freq = 1,
		.sample_freq = 499,
		.exclude_kernel = 1,
	};
	int event = (int)syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (event < 0 && (errno == EACCES || errno == EPERM))
		err(EXIT_NOT_ALLOWED, "perf events are not allowed here");
	if (event < 0 ? errno != ESRCH : ioctl(event, PERF_EVENT_IOC_SET_BPF, program) < 0)
		err(1, "cannot sample thread %d", tid);
}

static void attach(const struct bpf_profiler *p, pid_t pid)
{
	int program = bpf_program__fd(bpf_object__find_program_by_name(p->bpf, "on_sample"));
	char pattern[32];
	glob_t threads;
	snprintf(pattern, sizeof(pattern), "/proc/%d/task/*", pid);
	if (glob(pattern, 0, NULL, &threads) != 0)
		errx(1, "process %d has ended", pid);
	for (size_t i = 0; i < threads.gl_pathc; i++)
		attach_to_thread(program, (pid_t)strtol(basename(threads.gl_pathv[i]), NULL, 10));
	globfree(&threads);
}

static int take_stack(void *context, void *data, __attribute__((unused)) size_t size)
{
	struct bpf_profiler *p = context;
	const struct stack *stack = data;
	folded_add(p->folded, p->space, stack->addrs, stack->frame_count, stack->is_complete);
	p->stack_count++;
	return 0;
}

static void collect(struct bpf_profiler *p, pid_t pid, size_t wanted_count)
{
	int stacks = bpf_object__find_map_fd_by_name(p->bpf, "stacks");
	struct ring_buffer *ring = ring_buffer__new(stacks, take_stack, p, NULL);
	struct pollfd end = {.fd = pidfd_open(pid, 0), .events = POLLIN};
	if (!ring || end.fd < 0)
		err(1, "cannot follow process %d", pid);
	while (p->stack_count < wanted_count && !end.revents && poll(&end, 1, 50) >= 0)
		ring_buffer__consume(ring);
	ring_buffer__free(ring);
}

int main(int argc, char **argv)
{
	pid_t pid = argc == 2 || argc == 3 ? (pid_t)strtol(argv[1], NULL, 10) : 0;
	size_t wanted_count = argc == 3 ? strtoul(argv[2], NULL, 10) : SIZE_MAX;
	if (pid <= 0 || wanted_count == 0)
		errx(2, "usage: bpf_profiler PID [COUNT]");

	struct bpf_profiler p = {.bpf = load_program()};
	struct symd *symd;
	struct symd_error error;
	if (symd_open(NULL, &symd, &error) < 0 ||
	    symd_space_of_process(symd, (uint32_t)pid, &p.space, &error) < 0)
		errx(1, "%s", error.message);
	if (symd_space_machine(p.space) != EM_X86_64)
		errx(1, "process %d is no x86-64 program", pid);
	p.folded = folded_new(symd);

	load_tables(&p);
	attach(&p, pid);
	collect(&p, pid, wanted_count);

	folded_print_and_free(p.folded);
	bpf_object__close(p.bpf);
	symd_space_free(p.space);
	symd_close(symd);
	return 0;
}
