/* usage: copies mapped|rpc (PATH CALLEE_OFFSET CALLER_OFFSET)...
 * Opens all the x86-64 files in one client. For each, prints the file offsets of its segments, and
 * then a stack that stands at the callee's first instruction. */
#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "checks.h"

#define BASE 0x40000000
#define STACK_POINTER 7

static void print_segments(struct symd_module *module, struct symd_result *result)
{
	struct symd_error err;
	const struct symd_segment *segments;
	size_t count;
	MUST(symd_list_segments(module, result, &segments, &count, &err));
	for (size_t i = 0; i < count; i++)
		printf("%" PRIu64 " ", segments[i].file_offset);
	puts("");
}

static void print_stack(struct symd *symd, struct symd_module *module, char **offsets,
			struct symd_result *result)
{
	struct symd_error err;
	struct symd_space *space;
	struct symd_mapping whole = {.start = BASE, .end = BASE + (1 << 20), .module = module};
	MUST(symd_space_new(symd, EM_X86_64, &space, &err));
	MUST(symd_space_map(space, &whole, &err));

	struct symd_registers registers = {.pc = BASE + strtoull(offsets[0], NULL, 0),
					   .known = 1 << STACK_POINTER,
					   .values[STACK_POINTER] = 4096};
	uint64_t return_addr = BASE + strtoull(offsets[1], NULL, 0) + 1;
	struct symd_sample sample = {
		.space = space,
		.registers = &registers,
		.memory = {.stack_addr = 4096, .stack = &return_addr, .stack_size = 8},
	};
	struct symd_unwind_options options = {.size = sizeof(options), .symbolize = 1};
	const struct symd_stack *stack;
	MUST(symd_unwind_stacks(symd, &sample, 1, &options, result, &stack, &err));
	for (size_t i = 0; i < stack->frame_count; i++)
		printf("%s %s ", stack->answers[i].symbol_name,
		       symd_found_by_name(stack->frames[i].found_by));
	puts("");
	symd_space_free(space);
}

int main(int argc, char **argv)
{
	EXPECT(argc % 3 == 2);
	struct symd *symd = open_client(strcmp(argv[1], "rpc") == 0 ? SYMD_NO_MAP : 0);
	struct symd_result *result = symd_result_new();
	for (int i = 2; i < argc; i += 3) {
		struct symd_error err;
		struct symd_module *module;
		MUST(symd_module_open(symd, argv[i], 0, &module, &err));
		print_segments(module, result);
		print_stack(symd, module, argv + i + 1, result);
	}
	symd_result_free(result);
	symd_close(symd);
	return 0;
}
