/* usage: single_step PROGRAM FRAMES_OUTSIDE_MAIN
 * Single-steps an x86 program between its two breakpoints, and keeps a shadow stack by watching
 * calls, returns and signals. At every instruction the chain that symd finds must be that stack:
 * mapped, over the socket, and a step at a time, which must also recover the registers that callees
 * preserve. So must the chain that the compact tables give, as far as they lead. As in a profiler's
 * sample, symd gets no byte below the stack pointer. Prints how many instructions it checked, how
 * many were in a handler, and from how many of those the tables led past the signal. */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compact_walk.h"

#define MAX_DEPTH 64
#define LONGEST_INSTRUCTION 15
#define BREAKPOINT 0xcc

struct client {
	struct symd *symd;
	struct symd_space *space;
};

struct tracee {
	pid_t pid;
	int memory_fd;
	size_t word_size;
	unsigned sp_column;
	uint64_t preserved;
	struct client clients[2];
	struct compact_space tables;
	struct symd_result *result;

	struct symd_registers registers;
	uint64_t sp;
	uint64_t stack_end;
	uint8_t stack[1 << 20];

	/* Where each frame goes on, outermost first. */
	struct place {
		uint64_t pc;
		uint64_t sp;
		struct symd_registers registers; /* none for a frame outside main() */
	} shadow[MAX_DEPTH];
	size_t depth;
};

static uint64_t peek(const struct tracee *t, uint64_t address, size_t size)
{
	uint64_t value = 0;
	EXPECT(pread(t->memory_fd, &value, size, (off_t)address) == (ssize_t)size);
	return value;
}

static int wait_for_signal(const struct tracee *t)
{
	int status;
	EXPECT(waitpid(t->pid, &status, 0) == t->pid && WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static void read_registers(struct tracee *t)
{
	uint64_t words[64];
	struct iovec set = {words, sizeof(words)};
	EXPECT(ptrace(PTRACE_GETREGSET, t->pid, (long)NT_PRSTATUS, &set) == 0);
	EXPECT(symd_registers_from_gregset(symd_space_machine(t->clients[0].space), words,
					   set.iov_len, &t->registers) == 0);
	t->sp = t->registers.values[t->sp_column];
}

static struct symd_memory copy_stack(struct tracee *t)
{
	size_t size = t->stack_end - t->sp;
	EXPECT(size <= sizeof(t->stack));
	EXPECT(pread(t->memory_fd, t->stack, size, (off_t)t->sp) == (ssize_t)size);
	return (struct symd_memory){.stack_addr = t->sp, .stack = t->stack, .stack_size = size};
}

static const struct symd_stack *unwind(struct tracee *t, const struct client *client,
				       struct symd_memory memory)
{
	struct symd_error err;
	const struct symd_stack *stack;
	struct symd_sample sample = {client->space, &t->registers, memory};
	MUST(symd_unwind_stacks(client->symd, &sample, 1, NULL, t->result, &stack, &err));
	return stack;
}

static void expect_caller(const struct tracee *t, size_t frame, uint64_t pc)
{
	uint64_t wanted = frame <= t->depth ? t->shadow[t->depth - frame].pc : 0;
	if (pc == wanted)
		return;
	const struct symd_mapping *mapping = symd_space_find(t->clients[0].space, t->registers.pc);
	fprintf(stderr, "at %s+0x%" PRIx64 ": frame %zu is 0x%" PRIx64 ", not 0x%" PRIx64 "\n",
		mapping->path, symd_mapping_address(mapping, t->registers.pc, 0).address, frame, pc,
		wanted);
	_Exit(EXIT_FAILURE);
}

static void check_stack(struct tracee *t, const struct client *client, struct symd_memory memory)
{
	const struct symd_stack *stack = unwind(t, client, memory);
	for (size_t i = 1; i <= t->depth + 1; i++)
		expect_caller(t, i, i < stack->frame_count ? stack->frames[i].pc : 0);
	EXPECT(stack->stop == SYMD_END_OF_STACK);
}

/* Gives how many frames they found. */
static size_t check_tables(const struct tracee *t, struct symd_memory memory)
{
	struct compact_stack stack;
	compact_walk(&t->tables, &t->registers, &memory, &stack);
	for (size_t i = 1; i < stack.count; i++)
		expect_caller(t, i, stack.pcs[i]);
	EXPECT(!stack.is_complete || stack.count == t->depth + 1);
	return stack.count;
}

static void expect_registers(const struct tracee *t, size_t frame,
			     const struct symd_registers *found)
{
	const struct symd_registers *wanted = &t->shadow[t->depth - frame].registers;
	for (unsigned column = 0; column < 16; column++) {
		if (!((t->preserved & wanted->known) >> column & 1) ||
		    (found->known >> column & 1 && found->values[column] == wanted->values[column]))
			continue;
		fprintf(stderr, "at 0x%" PRIx64 ": frame %zu lacks its register %u\n",
			t->registers.pc, frame, column);
		_Exit(EXIT_FAILURE);
	}
}

static void check_steps(struct tracee *t, const struct client *client, struct symd_memory memory)
{
	struct symd_step_answer last = {.found_by = SYMD_BY_REGISTERS, .caller = t->registers};
	for (size_t frame = 1; last.stop == SYMD_GOES_ON; frame++) {
		const struct symd_mapping *mapping = symd_space_find(client->space, last.caller.pc);
		uint32_t flags = last.found_by == SYMD_BY_CFI ? SYMD_RETURN_ADDRESS : 0;
		struct symd_step step = {symd_mapping_address(mapping, last.caller.pc, flags),
					 &last.caller, memory, 0};
		struct symd_error err;
		const struct symd_step_answer *answer;
		MUST(symd_unwind_steps(client->symd, &step, 1, t->result, &answer, &err));
		last = *answer;
		expect_caller(t, frame, last.caller.pc);
		if (frame <= t->depth)
			expect_registers(t, frame, &last.caller);
	}
	EXPECT(last.stop == SYMD_END_OF_STACK);
}

static void push(struct tracee *t, struct place place)
{
	EXPECT(t->depth < MAX_DEPTH);
	t->shadow[t->depth++] = place;
}

/* Runs one instruction, or enters a handler. Returns the signal that is due next, or 0. */
static int step(struct tracee *t, int signal)
{
	struct place before = {t->registers.pc, t->sp, t->registers};
	EXPECT(ptrace(PTRACE_SINGLESTEP, t->pid, 0L, (long)signal) == 0);
	int next_signal = wait_for_signal(t);
	read_registers(t);

	uint64_t top = peek(t, t->sp, t->word_size);
	bool called = t->sp == before.sp - t->word_size && top > before.pc &&
		      top <= before.pc + LONGEST_INSTRUCTION && t->registers.pc != top;
	if (signal)
		push(t, before);
	if (signal || called)
		push(t, (struct place){top, t->sp + t->word_size, t->registers});
	else if (t->registers.pc == t->shadow[t->depth - 1].pc &&
		 t->sp >= t->shadow[t->depth - 1].sp)
		t->depth--;
	return next_signal == SIGTRAP ? 0 : next_signal;
}

static void run_to_first_breakpoint(struct tracee *t, char **argv)
{
	if ((t->pid = fork()) == 0) {
		ptrace(PTRACE_TRACEME, 0, 0L, 0L);
		execve(argv[0], argv, (char *[]){NULL});
		_exit(127);
	}
	EXPECT(wait_for_signal(t) == SIGTRAP);
	EXPECT(ptrace(PTRACE_SETOPTIONS, t->pid, 0L, (long)PTRACE_O_EXITKILL) == 0);
	EXPECT(ptrace(PTRACE_CONT, t->pid, 0L, 0L) == 0 && wait_for_signal(t) == SIGTRAP);

	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/mem", t->pid);
	EXPECT((t->memory_fd = open(path, O_RDONLY)) >= 0);
}

/* The frames outside main() were pushed before we watched, so only their number is checked. */
static void start_watching(struct tracee *t, size_t outside_main)
{
	struct symd_error err;
	for (int i = 0; i < 2; i++) {
		struct client *client = &t->clients[i];
		client->symd = open_client(i ? SYMD_NO_MAP : 0);
		MUST(symd_space_of_process(client->symd, (uint32_t)t->pid, &client->space, &err));
	}
	compact_space_load(&t->tables, t->clients[1].space);
	bool is_i386 = symd_space_machine(t->clients[0].space) == EM_386;
	t->word_size = is_i386 ? 4 : 8;
	t->sp_column = is_i386 ? 4 : 7;
	/* The callers of i386's pc thunks expect a register to change. */
	t->preserved = is_i386 ? 0 : 0xf048;
	read_registers(t);
	t->stack_end = symd_space_find(t->clients[0].space, t->sp)->end;

	const struct symd_stack *stack = unwind(t, &t->clients[0], copy_stack(t));
	EXPECT(stack->frame_count == outside_main + 1);
	for (size_t i = stack->frame_count - 1; i > 0; i--)
		push(t, (struct place){.pc = stack->frames[i].pc, .sp = UINT64_MAX});
}

int main(int argc, char **argv)
{
	static struct tracee tracee;
	struct tracee *t = &tracee;
	EXPECT(argc == 3 && (t->result = symd_result_new()));
	size_t outside_main = strtoul(argv[2], NULL, 10);
	run_to_first_breakpoint(t, (char *[]){argv[1], NULL});
	start_watching(t, outside_main);

	size_t checked = 0, in_handler = 0, by_tables = 0, handler_depth = SIZE_MAX;
	for (int signal = 0; peek(t, t->registers.pc, 1) != BREAKPOINT; checked++) {
		struct symd_memory memory = copy_stack(t);
		check_stack(t, &t->clients[0], memory);
		check_steps(t, &t->clients[0], memory);
		if (checked % 8 == 0)
			check_stack(t, &t->clients[1], memory);

		size_t found = check_tables(t, memory);
		by_tables += t->depth > handler_depth && found > t->depth - handler_depth;
		in_handler += t->depth > handler_depth;
		handler_depth = signal                     ? t->depth
				: t->depth > handler_depth ? handler_depth
							   : SIZE_MAX;
		signal = step(t, signal);
	}
	EXPECT(t->depth == outside_main);
	printf("%zu %zu %zu\n", checked, in_handler, by_tables);

	for (int i = 0; i < 2; i++) {
		symd_space_free(t->clients[i].space);
		symd_close(t->clients[i].symd);
	}
	compact_space_clear(&t->tables);
	symd_result_free(t->result);
	return 0;
}
