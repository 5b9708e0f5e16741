/* usage: remote_steps MACHINE SOCKET FROM UNTIL PROGRAM START END OFFSET [FUNCTION...]
 * Runs a static program under the gdb stub at SOCKET as far as the address FROM, and then steps it
 * until UNTIL, but over the FUNCTIONs. START, END and OFFSET give its code. Prints a line for each
 * instruction: why its stack ends and the pc of each frame; or nothing, for one that is left out.
 */
#include <elf.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "checks.h"

#define BLOCK_SIZE 1024
#define BLOCK_COUNT 16
#define MOST_VISITS 2
#define MOST_STEPS 1000000

struct stub {
	FILE *from;
	int fd;
	char reply[8192];
	/* The memory that has been read since the last step. */
	size_t block_count;
	uint64_t block_addrs[BLOCK_COUNT];
	uint8_t blocks[BLOCK_COUNT][BLOCK_SIZE];
};

static const char *ask(struct stub *stub, const char *request)
{
	uint8_t sum = 0;
	for (const char *at = request; *at; at++)
		sum += (uint8_t)*at;
	EXPECT(dprintf(stub->fd, "+$%s#%02x", request, sum) > 0);
	EXPECT(fscanf(stub->from, "%*[+]$%8191[^#]#%*2c", stub->reply) == 1);
	return stub->reply;
}

static bool decode(const char *hex, void *to, size_t size)
{
	if (strlen(hex) < 2 * size)
		return false;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)to)[i] =
			(uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
	return true;
}

static const uint8_t *block_at(struct stub *stub, uint64_t addr)
{
	for (size_t i = 0; i < stub->block_count; i++)
		if (stub->block_addrs[i] == addr)
			return stub->blocks[i];

	char request[64];
	snprintf(request, sizeof(request), "m%" PRIx64 ",%x", addr, BLOCK_SIZE);
	stub->block_count %= BLOCK_COUNT;
	if (!decode(ask(stub, request), stub->blocks[stub->block_count], BLOCK_SIZE))
		return NULL;
	stub->block_addrs[stub->block_count] = addr;
	return stub->blocks[stub->block_count++];
}

static int read_memory(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	for (size_t i = 0; i < size; i++, runtime_addr++) {
		const uint8_t *block = block_at(context, runtime_addr - runtime_addr % BLOCK_SIZE);
		if (!block)
			return -1;
		((uint8_t *)to)[i] = block[runtime_addr % BLOCK_SIZE];
	}
	return 0;
}

static struct symd_registers read_registers(struct stub *stub, uint32_t machine)
{
	static const uint8_t x86_64_order[8] = {0, 3, 2, 1, 4, 5, 6, 7};
	size_t count = machine == EM_X86_64 ? 16 : 32;
	uint64_t words[33];
	EXPECT(decode(ask(stub, "g"), words, (count + 1) * sizeof(*words)));

	struct symd_registers registers = {.pc = words[count], .known = (1ULL << count) - 1};
	for (size_t i = 0; i < count; i++)
		registers.values[i] = words[machine == EM_X86_64 && i < 8 ? x86_64_order[i] : i];
	return registers;
}

static void connect_to(struct stub *stub, const char *path)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	stub->fd = socket(AF_UNIX, SOCK_STREAM, 0);
	EXPECT(connect(stub->fd, (struct sockaddr *)&address, sizeof(address)) == 0);
	EXPECT(stub->from = fdopen(stub->fd, "r"));
}

/* Gives the request that steps the thread which got there, and no other. */
static void run_to(struct stub *stub, uint64_t addr, char step[static 64])
{
	char request[64];
	char thread[32];
	snprintf(request, sizeof(request), "Z0,%" PRIx64 ",1", addr);
	EXPECT(strcmp(ask(stub, request), "OK") == 0);
	EXPECT(sscanf(ask(stub, "c"), "T05thread:%31[^;]", thread) == 1);
	request[0] = 'z';
	EXPECT(strcmp(ask(stub, request), "OK") == 0);
	snprintf(step, 64, "vCont;s:%s", thread);
}

/* At a function's first instruction. */
static uint64_t return_address(struct stub *stub, uint32_t machine,
			       const struct symd_registers *registers)
{
	uint64_t addr = registers->values[30];
	stub->block_count = 0;
	if (machine == EM_X86_64)
		EXPECT(read_memory(stub, registers->values[7], &addr, sizeof(addr)) == 0);
	return addr;
}

static uint64_t number(const char *text)
{
	return strtoull(text, NULL, 0);
}

static bool is_listed(char **addresses, uint64_t addr)
{
	while (*addresses && number(*addresses) != addr)
		addresses++;
	return *addresses;
}

int main(int argc, char **argv)
{
	EXPECT(argc >= 9);
	uint32_t machine = (uint32_t)number(argv[1]);
	struct symd *symd = open_client(0);
	struct symd_result *result = symd_result_new();
	struct symd_error err;
	struct symd_space *space;
	struct symd_mapping code = {
		.start = number(argv[6]), .end = number(argv[7]), .file_offset = number(argv[8])};
	MUST(symd_space_new(symd, machine, &space, &err));
	MUST(symd_module_open(symd, argv[5], 0, &code.module, &err));
	MUST(symd_space_map(space, &code, &err));
	uint8_t *visits = calloc(code.end - code.start, 1);
	EXPECT(visits);

	static struct stub stub;
	char step[64];
	connect_to(&stub, argv[2]);
	run_to(&stub, number(argv[3]), step);
	for (size_t i = 0; i < MOST_STEPS; i++, ask(&stub, step), putchar('\n')) {
		struct symd_registers registers = read_registers(&stub, machine);
		if (is_listed(argv + 9, registers.pc)) {
			run_to(&stub, return_address(&stub, machine, &registers), step);
			registers = read_registers(&stub, machine);
			putchar('\n');
		}
		EXPECT(registers.pc >= code.start && registers.pc < code.end);
		if (registers.pc == number(argv[4]))
			break;
		if (visits[registers.pc - code.start] == MOST_VISITS)
			continue;
		visits[registers.pc - code.start]++;

		const struct symd_stack *stack;
		struct symd_sample sample = {
			space, &registers, {.read = read_memory, .context = &stub}};
		stub.block_count = 0;
		MUST(symd_unwind_stacks(symd, &sample, 1, NULL, result, &stack, &err));
		printf("%s", symd_stop_name(stack->stop));
		for (uint32_t f = 0; f < stack->frame_count; f++)
			printf(" %" PRIx64, stack->frames[f].pc);
	}

	free(visits);
	fclose(stub.from);
	symd_space_free(space);
	symd_result_free(result);
	symd_close(symd);
	return 0;
}
