/* usage: compact_samples PID COUNT
 * Records samples of a busy process, and walks each by the compact tables and by libsymd. The
 * callers must be the same, as far as the tables lead. Prints how many they led to the end. */
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "compact_walk.h"

struct recorded {
	struct symd_registers registers;
	struct symd_memory memory;
	uint8_t stack[1 << 18];
};

static void record(pid_t pid, struct recorded *ret)
{
	uint64_t words[64];
	struct iovec set = {words, sizeof(words)};
	EXPECT(ptrace(PTRACE_INTERRUPT, pid, 0L, 0L) == 0 && waitpid(pid, NULL, 0) == pid);
	EXPECT(ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &set) == 0);
	EXPECT(symd_registers_from_gregset(0, words, set.iov_len, &ret->registers) == 0);

	uint64_t sp = symd_stack_pointer(0, &ret->registers);
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the other process's.
	struct iovec to = {ret->stack, sizeof(ret->stack)}, from = {(void *)sp, sizeof(ret->stack)};
	ssize_t size = process_vm_readv(pid, &to, 1, &from, 1, 0);
	EXPECT(size > 0 && ptrace(PTRACE_CONT, pid, 0L, 0L) == 0);
	ret->memory =
		(struct symd_memory){.stack_addr = sp, .stack = ret->stack, .stack_size = size};
}

static bool compare(struct symd *symd, struct symd_result *result,
		    const struct compact_space *tables, const struct symd_sample *sample)
{
	struct symd_error err;
	const struct symd_stack *wanted;
	struct compact_stack found;
	MUST(symd_unwind_stacks(symd, sample, 1, NULL, result, &wanted, &err));
	compact_walk(tables, sample->registers, &sample->memory, &found);

	EXPECT(found.count <= wanted->frame_count);
	for (size_t i = 0; i < found.count; i++)
		EXPECT(found.pcs[i] == wanted->frames[i].pc);
	if (found.is_complete)
		EXPECT(found.count == wanted->frame_count && wanted->stop == SYMD_END_OF_STACK);
	return found.is_complete;
}

int main(int argc, char **argv)
{
	EXPECT(argc == 3);
	uint32_t pid = (uint32_t)strtoul(argv[1], NULL, 10);
	struct symd_error err;
	struct symd *symd = open_client(0);
	struct symd_result *result = symd_result_new();
	struct symd_space *space;
	struct compact_space tables;
	MUST(symd_space_of_process(symd, pid, &space, &err));
	compact_space_load(&tables, space);

	static struct recorded recorded;
	size_t complete = 0;
	EXPECT(ptrace(PTRACE_SEIZE, pid, 0L, 0L) == 0);
	for (size_t left = strtoul(argv[2], NULL, 10); left; usleep(200)) {
		uint64_t last_pc = recorded.registers.pc;
		record((pid_t)pid, &recorded);
		if (recorded.registers.pc == last_pc)
			continue; /* it has not run since */
		struct symd_sample sample = {space, &recorded.registers, recorded.memory};
		complete += compare(symd, result, &tables, &sample);
		left--;
	}
	printf("%zu\n", complete);

	compact_space_clear(&tables);
	symd_space_free(space);
	symd_result_free(result);
	symd_close(symd);
	return 0;
}
