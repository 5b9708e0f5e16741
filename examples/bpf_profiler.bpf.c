/* The kernel's half of bpf_profiler.c: walks an x86-64 stack by symd's compact tables. */
#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>

#include <bpf/bpf_helpers.h>

#include "bpf_profiler.h"

/* The tables of all modules, one after another. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_ROWS);
	__type(key, uint32_t);
	__type(value, struct symd_compact_row);
} rows SEC(".maps");

/* In ascending order, and then zeros. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_MAPPINGS);
	__type(key, uint32_t);
	__type(value, struct code);
} mappings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} stacks SEC(".maps");

/* ---- Two binary searches. The verifier checks a global function once, and not for each call. */

/* The last mapping that starts at or below `addr`. */
__noinline uint32_t search_mappings(uint64_t addr)
{
	uint32_t found = 0;
	for (uint32_t step = MAX_MAPPINGS / 2; step; step /= 2) {
		uint32_t index = found + step;
		const struct code *code = bpf_map_lookup_elem(&mappings, &index);
		if (code && code->end && code->start <= addr)
			found = index;
	}
	return found;
}

/* Likewise among the rows [first, end). */
__noinline uint32_t search_rows(uint32_t first, uint32_t end, uint64_t offset)
{
	uint32_t found = first;
	for (uint32_t step = MAX_ROWS / 2; step; step /= 2) {
		uint32_t index = found + step;
		const struct symd_compact_row *row = bpf_map_lookup_elem(&rows, &index);
		if (row && index < end && row->start <= offset)
			found = index;
	}
	return found;
}

static const struct symd_compact_row *row_at(uint64_t addr)
{
	uint32_t index = search_mappings(addr);
	const struct code *code = bpf_map_lookup_elem(&mappings, &index);
	if (!code || addr < code->start || addr >= code->end)
		return NULL;
	index = search_rows(code->first_row, code->first_row + code->row_count,
			    addr - code->origin);
	return bpf_map_lookup_elem(&rows, &index);
}

/* ---- The walk ---- */

enum {
	GO_ON,
	STOP
}; /* as bpf_loop() takes them */

struct unwinder {
	uint64_t pc;
	uint64_t sp;
	uint64_t fp;
	uint64_t is_return_address;
	struct stack *stack;
};

static long read_word(uint64_t addr, uint64_t *ret)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the profiled process's.
	return bpf_probe_read_user(ret, sizeof(*ret), (const void *)addr);
}

static long step_to_caller(struct unwinder *walk, const struct symd_compact_row *row)
{
	uint64_t cfa = row->cfa_offset;
	if (row->kind == SYMD_COMPACT_FROM_SP || row->kind == SYMD_COMPACT_SIGNAL)
		cfa += walk->sp;
	else if (row->kind == SYMD_COMPACT_FROM_FP && walk->fp)
		cfa += walk->fp;
	else if (row->kind == SYMD_COMPACT_PLT)
		cfa += walk->sp + (walk->pc % 16 >= (uint64_t)row->operand ? 8 : 0);
	else
		return STOP;

	walk->sp = cfa;
	if (read_word(cfa + row->return_offset, &walk->pc) ||
	    (row->fp_offset && read_word(cfa + row->fp_offset, &walk->fp)) ||
	    (row->kind == SYMD_COMPACT_SIGNAL && read_word(cfa, &walk->sp)))
		return STOP;
	if (row->flags & SYMD_COMPACT_FP_LOST)
		walk->fp = 0;
	walk->is_return_address = !(row->flags & SYMD_COMPACT_INTERRUPTED);
	return GO_ON;
}

static long add_frame(uint64_t depth, struct unwinder *walk)
{
	struct stack *stack = walk->stack;
	uint64_t addr = walk->pc - walk->is_return_address;
	const struct symd_compact_row *row = row_at(addr);
	if (depth >= MAX_FRAMES)
		return STOP;

	/* No call lies before the address to which a signal handler returns. */
	stack->addrs[depth] = row && row->kind == SYMD_COMPACT_SIGNAL ? walk->pc : addr;
	stack->frame_count = depth + 1;
	stack->is_complete = row && row->kind == SYMD_COMPACT_OUTERMOST;
	return row ? step_to_caller(walk, row) : STOP;
}

SEC("perf_event")
int on_sample(struct bpf_perf_event_data *sample)
{
	struct unwinder walk = {
		.pc = sample->regs.rip, .sp = sample->regs.rsp, .fp = sample->regs.rbp};
	walk.stack = bpf_ringbuf_reserve(&stacks, sizeof(struct stack), 0);
	if (!walk.stack)
		return 0;
	bpf_loop(MAX_FRAMES, add_frame, &walk, 0);
	bpf_ringbuf_submit(walk.stack, BPF_RB_NO_WAKEUP);
	return 0;
}

/* The kernel lets only programs under a GPL-compatible licence read a process's memory. */
const char program_license[] SEC("license") = "Dual BSD/GPL";
