/* usage: walk_dump MACHINE mapped|socket [START END OFFSET PATH]...
 * Walks the stack that fixtures/portable has dumped into the current folder, given its mappings of
 * code; PATH is empty for anonymous ones. Prints "FUNCTION FOUND_BY" for each frame, and the stop.
 */
#include <string.h>

#include "checks.h"

struct dumped {
	uint64_t address;
	uint8_t bytes[1 << 18];
	size_t size;
};

static size_t load(const char *name, void *to, size_t capacity)
{
	FILE *file = fopen(name, "rb");
	size_t size = file ? fread(to, 1, capacity, file) : 0;
	if (file)
		fclose(file);
	return size;
}

static void load_memory(const char *name, struct dumped *dumped)
{
	size_t size = load(name, dumped, offsetof(struct dumped, size));
	dumped->size = size ? size - sizeof(dumped->address) : 0;
}

static int read_dumped(void *context, uint64_t runtime_addr, void *to, size_t size)
{
	const struct dumped *dumped = context;
	uint64_t offset = runtime_addr - dumped->address;
	if (offset > dumped->size || size > dumped->size - offset)
		return -1;
	memcpy(to, dumped->bytes + offset, size);
	return 0;
}

static uint64_t number(const char *text)
{
	return strtoull(text, NULL, 0);
}

static struct symd_space *make_space(struct symd *symd, uint32_t machine, char **args)
{
	struct symd_error err;
	struct symd_space *space;
	MUST(symd_space_new(symd, machine, &space, &err));
	for (; *args; args += 4) {
		struct symd_mapping mapping = {number(args[0]), number(args[1]), number(args[2]),
					       .path = args[3]};
		if (*mapping.path)
			MUST(symd_module_open(symd, mapping.path, 0, &mapping.module, &err));
		MUST(symd_space_map(space, &mapping, &err));
	}
	return space;
}

int main(int argc, char **argv)
{
	EXPECT(argc % 4 == 3);
	uint32_t machine = (uint32_t)number(argv[1]);
	struct symd *symd = open_client(strcmp(argv[2], "socket") == 0 ? SYMD_NO_MAP : 0);
	struct symd_result *result = symd_result_new();

	static struct dumped stack, trampoline;
	static uint8_t mcontext[8192];
	struct symd_registers registers;
	EXPECT(symd_registers_from_mcontext(machine, mcontext,
					    load("mcontext", mcontext, sizeof(mcontext)),
					    &registers) == 0);
	load_memory("stack", &stack);
	load_memory("trampoline", &trampoline);
	struct symd_sample sample = {
		make_space(symd, machine, argv + 3),
		&registers,
		{stack.address, stack.bytes, stack.size, trampoline.size ? read_dumped : NULL,
		 &trampoline},
	};

	struct symd_error err;
	const struct symd_stack *walked;
	struct symd_unwind_options options = {sizeof(options), .symbolize = 1,
					      .symbolize_flags = SYMD_NO_LINES};
	MUST(symd_unwind_stacks(symd, &sample, 1, &options, result, &walked, &err));
	for (uint32_t i = 0; i < walked->frame_count; i++)
		printf("%s %s\n",
		       walked->answers[i].symbol_name ? walked->answers[i].symbol_name : "??",
		       symd_found_by_name(walked->frames[i].found_by));
	puts(symd_stop_name(walked->stop));

	symd_space_free(sample.space);
	symd_result_free(result);
	symd_close(symd);
	return 0;
}
