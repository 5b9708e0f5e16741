/* usage: elf_addresses mapped|rpc PROGRAM addresses FLAGS ADDRESS [FLAGS ADDRESS]...
 *        elf_addresses mapped|rpc PROGRAM stacks PC_OFFSET RETURN_OFFSET
 *        elf_addresses mapped|rpc KALLSYMS kernel RUNTIME_ADDR
 * Prints what symd_result_elf_addrs() gives, for test_api.py. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "checks.h"

#define LOAD_ADDR 0x7f0000000000
#define STACK_ADDR 0x7fff00000000

static void print_line(const uint64_t *elf_addrs, size_t count)
{
	EXPECT(elf_addrs);
	for (size_t i = 0; i < count; i++)
		if (elf_addrs[i] == SYMD_NO_ADDRESS)
			printf("none ");
		else
			printf("%#" PRIx64 " ", elf_addrs[i]);
	putchar('\n');
}

static void of_addresses(struct symd *symd, struct symd_module *module, char **args, size_t count,
			 struct symd_result *result)
{
	struct symd_error err;
	const struct symd_answer *answers;
	struct symd_address *addresses = calloc(count, sizeof(*addresses));
	EXPECT(addresses);
	for (size_t i = 0; i < count; i++)
		addresses[i] = (struct symd_address){
			.module = module,
			.flags = (uint32_t)strtoul(args[2 * i], NULL, 0),
			.address = strtoull(args[2 * i + 1], NULL, 0),
		};
	MUST(symd_symbolize(symd, addresses, count, SYMD_ELF_ADDRESSES, result, &answers, &err));
	print_line(symd_result_elf_addrs(result, answers), count);

	MUST(symd_symbolize(symd, addresses, count, 0, result, &answers, &err));
	EXPECT(!symd_result_elf_addrs(result, answers));
	free(addresses);
}

/* Two x86-64 samples: one in no mapping, and one at the first instruction of a function. */
static void of_stacks(struct symd *symd, struct symd_module *module, char **args,
		      struct symd_result *result)
{
	struct symd_error err;
	struct symd_space *space;
	struct symd_mapping mapping = {
		.start = LOAD_ADDR, .end = LOAD_ADDR + 0x10000, .module = module};
	MUST(symd_space_new(symd, EM_X86_64, &space, &err));
	MUST(symd_space_map(space, &mapping, &err));

	uint64_t return_addr = LOAD_ADDR + strtoull(args[1], NULL, 0);
	struct symd_registers nowhere = {.pc = 0x10};
	struct symd_registers at_entry = {
		.pc = LOAD_ADDR + strtoull(args[0], NULL, 0),
		.known = 1 << 7,
		.values = {[7] = STACK_ADDR},
	};
	struct symd_memory memory = {
		.stack_addr = STACK_ADDR, .stack = &return_addr, .stack_size = sizeof(return_addr)};
	struct symd_sample samples[] = {
		{.space = space, .registers = &nowhere},
		{.space = space, .registers = &at_entry, .memory = memory},
	};
	struct symd_unwind_options options = {
		.size = sizeof(options), .symbolize = 1, .symbolize_flags = SYMD_ELF_ADDRESSES};
	const struct symd_stack *stacks;
	MUST(symd_unwind_stacks(symd, samples, 2, &options, result, &stacks, &err));
	for (size_t i = 0; i < 2; i++)
		print_line(symd_result_elf_addrs(result, stacks[i].answers), stacks[i].frame_count);
	symd_space_free(space);
}

static void of_kernel(struct symd *symd, const char *kallsyms, const char *runtime_addr,
		      struct symd_result *result)
{
	struct symd_error err;
	struct symd_kernel *kernel;
	const struct symd_answer *answer;
	struct symd_kernel_options options = {.size = sizeof(options), .kallsyms = kallsyms};
	struct symd_address address = {.address = strtoull(runtime_addr, NULL, 0)};
	MUST(symd_kernel_open(symd, &options, &kernel, &err));
	MUST(symd_kernel_symbolize(kernel, &address, 1, SYMD_ELF_ADDRESSES, result, &answer, &err));
	EXPECT(answer->symbol_name && !symd_result_elf_addrs(result, answer));
	puts(answer->symbol_name);
	symd_kernel_close(kernel);
}

int main(int argc, char **argv)
{
	EXPECT(argc >= 5);
	struct symd_error err;
	struct symd_module *module;
	struct symd *symd = open_client(strcmp(argv[1], "rpc") == 0 ? SYMD_NO_MAP : 0);
	struct symd_result *result = symd_result_new();
	if (strcmp(argv[3], "kernel") == 0) {
		of_kernel(symd, argv[2], argv[4], result);
	} else {
		MUST(symd_module_open(symd, argv[2], 0, &module, &err));
		if (strcmp(argv[3], "stacks") == 0)
			of_stacks(symd, module, argv + 4, result);
		else
			of_addresses(symd, module, argv + 4, (size_t)(argc - 4) / 2, result);
	}
	symd_result_free(result);
	symd_close(symd);
	return 0;
}
